{{- if include "mcpgate.notary" . -}}
{{- $v := .Values -}}
{{- $notary := $v.notary -}}
{{- $publicURL := $notary.publicURL | default (include "mcpgate.publicURL" .) -}}
apiVersion: v1
kind: Service
{{ include "mcpgate.metadata" (dict "root" . "suffix" "notary" "labels" (include "mcpgate.noWaypoint" . | fromJson)) }}
spec:
  selector:
    {{- include "mcpgate.notaryLabels" . | nindent 4 }}
  ports:
    - {name: http-notary, port: 9003, appProtocol: http}
---
# A job that runs out of memory can take a whole container down, so the notary shares no pod with the gateway.
apiVersion: apps/v1
kind: Deployment
{{ include "mcpgate.metadata" (dict "root" . "suffix" "notary") }}
spec:
  replicas: {{ $notary.replicas | default 2 | int }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "mcpgate.notaryLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mcpgate.notaryLabels" . | nindent 8 }}
        {{- with $v.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        kubectl.kubernetes.io/default-container: signer
        {{- include "mcpgate.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "mcpgate.podSpec" (dict "root" . "labels" (include "mcpgate.notaryLabels" .)) | nindent 6 }}
      initContainers:
        # The runner executes untrusted code, so it has its own user, no environment and no secrets.
        - name: runner
          restartPolicy: Always
          {{- include "mcpgate.image" . | nindent 10 }}
          args: [notary, runner, --listen=/run/mcpgate/runner/socket, --dir=/var/lib/mcpgate/scratch]
          resources: {{ toJson $notary.runner.resources }}
          {{- include "mcpgate.restricted" 60900 | nindent 10 }}
          volumeMounts:
            - {name: runner, mountPath: /run/mcpgate/runner}
            - {name: scratch, mountPath: /var/lib/mcpgate/scratch}
      containers:
        - name: signer
          {{- include "mcpgate.image" . | nindent 10 }}
          args:
            - notary
            - serve
            - --listen=:9003
            - --ops-listen=:9465
            - --runner=/run/mcpgate/runner/socket
            - --keys=/etc/mcpgate/keys/keys.json
            - --state-dir=/var/lib/mcpgate/records
            - {{ print "--issuer=" $notary.issuer | quote }}
            - {{ print "--public-url=" $publicURL | quote }}
            {{- range $notary.loginsFor }}
            - {{ print "--logins-for=" . | quote }}
            {{- end }}
            {{- if $notary.proxy.resolves }}
            - --proxy-resolves
            {{- end }}
            {{- with $notary.signer.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - {name: TMPDIR, value: /var/lib/mcpgate/records}
            {{- if $notary.registrySecret }}
            - {name: NPM_CONFIG_USERCONFIG, value: /etc/mcpgate/registry/.npmrc}
            - {name: PIP_CONFIG_FILE, value: /etc/mcpgate/registry/pip.conf}
            - {name: NETRC, value: /etc/mcpgate/registry/.netrc}
            {{- end }}
            {{- if $notary.proxy.urlSecret.name }}
            - {name: MCPGATE_NOTARY_PROXY, valueFrom: {secretKeyRef: {{ toJson $notary.proxy.urlSecret }}}}
            {{- else if $notary.proxy.url }}
            - {name: MCPGATE_NOTARY_PROXY, value: {{ quote $notary.proxy.url }}}
            {{- end }}
            {{- with $notary.proxy.except }}
            - {name: NO_PROXY, value: {{ join "," . | quote }}}
            {{- end }}
          ports:
            - {name: notary, containerPort: 9003}
            - {name: notary-ops, containerPort: 9465}
          readinessProbe: {httpGet: {path: /livez, port: notary-ops}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /livez, port: notary-ops}, timeoutSeconds: 5, failureThreshold: 6}
          {{- with int $v.processor.drainDelaySeconds }}
          # Calls keep coming until the Service has dropped the pod.
          lifecycle: {preStop: {sleep: {seconds: {{ . }}}}}
          {{- end }}
          resources: {{ toJson $notary.signer.resources }}
          {{- include "mcpgate.restricted" 65532 | nindent 10 }}
          volumeMounts:
            - {name: keys, mountPath: /etc/mcpgate/keys, readOnly: true}
            - {name: records, mountPath: /var/lib/mcpgate/records}
            - {name: runner, mountPath: /run/mcpgate/runner}
            {{- if $notary.registrySecret }}
            - {name: registry-logins, mountPath: /etc/mcpgate/registry, readOnly: true}
            {{- end }}
            {{- with $notary.signer.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: keys, secret: {secretName: {{ quote $notary.keysSecret }}, defaultMode: 0440, items: [{key: keys.json, path: keys.json}]}}
        {{- with $notary.registrySecret }}
        - {name: registry-logins, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        - {name: records, emptyDir: {}}
        - {name: runner, emptyDir: {}}
        - {name: scratch, emptyDir: {sizeLimit: {{ $notary.runner.scratchSize }}}}
        {{- include "mcpgate.extraVolumes" (list . $notary.signer.extraVolumeMounts) | nindent 8 }}
{{- end }}
