{{- include "mcpgate.check" . -}}
{{- $v := .Values -}}
{{- $standalone := eq $v.mode "standalone" -}}
{{- $envoySidecar := and $standalone (not $v.standalone.inProcess) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "mcpgate.metadata" (dict "root" .) }}
spec:
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ int $v.replicas }}
  {{- end }}
  strategy:
    {{- if include "mcpgate.hostOnSQLite" . }}
    type: Recreate
    {{- else }}
    rollingUpdate: {maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "mcpgate.gatewayLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mcpgate.gatewayLabels" . | nindent 8 }}
        {{- with $v.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        {{- if $standalone }}
        # The config is reloaded in place, but a variable that is new to it is read only at startup.
        checksum/variables: {{ include "mcpgate.variables" . | sha256sum | quote }}
        {{- else }}
        # The processor knows only the routes and CA files that it started with. Catalogs are reloaded in place.
        checksum/endpoints: {{ print (include "mcpgate.endpoints" .) (regexFindAll "-----BEGIN CERTIFICATE-----[^-]*" (include "mcpgate.files" .) -1) | sha256sum | quote }}
        {{- end }}
        {{- with $v.host.plans }}
        checksum/plans: {{ toJson . | sha256sum | quote }}
        {{- end }}
        kubectl.kubernetes.io/default-container: processor
        {{- include "mcpgate.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "mcpgate.podSpec" (dict "root" . "labels" (include "mcpgate.gatewayLabels" .)) | nindent 6 }}
      {{- with $v.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- if and (include "mcpgate.runsCommands" .) (not $v.host.enabled) }}
      # With this, the pod's pause process reaps the orphans of a command that has ended.
      # A pod with the host does without it, since its runner must not see the processor.
      shareProcessNamespace: true
      {{- end }}
      {{- if or $envoySidecar $v.host.enabled }}
      # The processor exits once every call has finished. These sidecars stop after it.
      initContainers:
        {{- if $v.host.enabled }}{{ include "mcpgate.hostRunner" . | nindent 8 }}{{ end }}
        {{- if $envoySidecar }}{{ include "mcpgate.envoy" . | nindent 8 }}{{ end }}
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
              {{- with $v.keysSecret }}
              - secret: {name: {{ quote . }}}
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
        {{- if include "mcpgate.runsCommands" . }}
        - {name: command-home, emptyDir: {sizeLimit: {{ $v.processor.scratchSize }}}}
        - {name: command-tmp, emptyDir: {sizeLimit: {{ $v.processor.scratchSize }}}}
        {{- end }}
        {{- if $v.host.enabled }}{{ include "mcpgate.hostVolumes" . | nindent 8 }}{{ end }}
        {{- with $v.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
