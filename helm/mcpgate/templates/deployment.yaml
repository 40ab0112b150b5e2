{{- include "mcpgate.check" . -}}
{{- $v := .Values -}}
{{- $standalone := eq $v.mode "standalone" -}}
{{- $notary := include "mcpgate.notary" . -}}
apiVersion: apps/v1
kind: Deployment
{{ include "mcpgate.metadata" (dict "root" .) }}
spec:
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ int $v.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "mcpgate.gatewayLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mcpgate.gatewayLabels" . | nindent 8 }}
        {{- with $v.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        {{- $certificates := regexFindAll "-----BEGIN CERTIFICATE-----[^-]*" (include "mcpgate.files" .) -1 }}
        # Envoy reads its routes and CA files only at startup, so a change must roll the pods. Catalogs are reloaded in place.
        checksum/endpoints: {{ print (include "mcpgate.endpoints" .) $certificates | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: processor
        {{- with $v.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # This is an upper bound. The pod stops as soon as its calls have finished.
      terminationGracePeriodSeconds: {{ add $v.processor.drainDelaySeconds (include "mcpgate.longestCallSeconds" .) 10 }}
      securityContext:
        runAsNonRoot: true
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "mcpgate.gatewayLabels" . | nindent 14 }}
      {{- range $field, $value := pick $v "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if or $notary $standalone }}
      # The processor exits once every call has finished. The sidecars then stop in reverse order.
      initContainers:
        {{- if $notary }}{{ include "mcpgate.notaryContainers" . | nindent 8 }}{{ end }}
        {{- if $standalone }}{{ include "mcpgate.envoy" . | nindent 8 }}{{ end }}
      {{- end }}
      containers:
        {{- include "mcpgate.processor" . | nindent 8 }}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: {{ include "mcpgate.name" . }}}
              {{- with $v.existingConfigMap }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
        {{- if $standalone }}
        - {name: envoy, emptyDir: {}}
        {{- with include "mcpgate.tlsSecret" . }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- with $v.tls.clientCA.secretName }}
        - {name: client-ca, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- with $v.tls.clientCA.configMapName }}
        - {name: client-ca, configMap: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- end }}
        {{- if $notary }}
        - {name: keys, secret: {secretName: {{ quote $v.notary.keysSecret }}, defaultMode: 0440, items: [{key: keys.json, path: keys.json}]}}
        - {name: records, emptyDir: {}}
        - {name: runner, emptyDir: {}}
        - {name: scratch, emptyDir: {sizeLimit: {{ $v.notary.runner.scratchSize }}}}
        {{- if $standalone }}
        - {name: signer, emptyDir: {}}
        {{- end }}
        {{- end }}
        {{- with $v.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
