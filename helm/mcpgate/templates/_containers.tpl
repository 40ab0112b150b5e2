{{/* A security context that meets the Restricted pod security level. Takes the user id. */}}
{{- define "mcpgate.restricted" -}}
securityContext:
  runAsUser: {{ . }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "mcpgate.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (toString .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* The environment that envoy-config and extproc share, so that they see the same endpoints. */}}
{{- define "mcpgate.configEnv" -}}
{{- if .Values.apiURL -}}
- {name: MCPGATE_API_URL, value: {{ quote .Values.apiURL }}}
{{- else if not (include "mcpgate.builtinHost" .) -}}
- {name: MCPGATE_CONFIG, value: /etc/mcpgate/config/mcpgate.yaml}
{{- end }}
{{- if include "mcpgate.runsCommands" . }}
- {name: HOME, value: /home/mcpgate}
{{- end }}
{{- with .Values.extraEnv }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end -}}

{{- define "mcpgate.configMounts" -}}
- {name: config, mountPath: /etc/mcpgate/config, readOnly: true}
{{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 0 }}{{ end }}
{{- if and (eq .Values.mode "standalone") (not .Values.standalone.inProcess) }}
- {name: envoy, mountPath: /run/mcpgate/envoy}
{{- end }}
{{- end -}}

{{/* The flags of Envoy's listener, which envoy-config and run share. */}}
{{- define "mcpgate.listenerArgs" -}}
{{- $v := .Values -}}
- --listen={{ $v.standalone.envoy.ipv6 | ternary "[::]" "" }}:8083
- --notary={{ include "mcpgate.name" . }}-notary:9003
- --trusted-hops={{ int $v.clientAddress.trustedHops }}
- --proxy-protocol={{ $v.clientAddress.proxyProtocol }}
- --max-connections={{ int $v.standalone.envoy.maxConnections }}
{{- if include "mcpgate.tlsSecret" . }}
- --tls-cert=/etc/mcpgate/tls/tls.crt
- --tls-key=/etc/mcpgate/tls/tls.key
{{- end }}
{{- if or $v.tls.clientCA.secretName $v.tls.clientCA.configMapName }}
- --tls-client-ca=/etc/mcpgate/client-ca/ca.crt
{{- end }}
{{- end -}}

{{- define "mcpgate.tlsMounts" -}}
{{- if include "mcpgate.tlsSecret" . }}
- {name: tls, mountPath: /etc/mcpgate/tls, readOnly: true}
{{- end }}
{{- if or .Values.tls.clientCA.secretName .Values.tls.clientCA.configMapName }}
- {name: client-ca, mountPath: /etc/mcpgate/client-ca, readOnly: true}
{{- end }}
{{- end -}}

{{- define "mcpgate.processor" -}}
{{- $v := .Values -}}
{{- $inProcess := $v.standalone.inProcess -}}
- name: processor
  {{- include "mcpgate.image" . | nindent 2 }}
  {{- if and $v.host.enabled (include "mcpgate.runsCommands" .) }}
  # This reaps the orphans of a command that has ended.
  command: [tini, --, mcpgate]
  {{- end }}
  args:
    - {{ $inProcess | ternary "run" "extproc" }}
    {{- if include "mcpgate.builtinHost" . }}
    - --host
    {{- end }}
    {{- if $inProcess }}
    - --in-process
    {{- include "mcpgate.listenerArgs" . | nindent 4 }}
    {{- else if eq $v.mode "standalone" }}
    - --listen=unix:/run/mcpgate/envoy/processor
    - --envoy-admin=/run/mcpgate/envoy/admin
    {{- else }}
    - --listen=:9002
    {{- if $v.host.enabled }}
    - --host-pages=:9004
    {{- end }}
    {{- end }}
    - --ops-listen=:9464
    - --drain-delay={{ int $v.processor.drainDelaySeconds }}s
    - --rate-limit={{ $v.processor.rateLimit }}
    - --max-in-flight={{ int $v.processor.maxInFlight }}
    - --max-caller-in-flight={{ int $v.processor.maxCallerInFlight }}
    - --max-heap-mib={{ eq $v.mode "standalone" | ternary $v.standalone.envoy.maxHeapMiB $v.processor.maxHeapMiB | default 768 | int }}
    {{- if not (kindIs "invalid" $v.redis.waitReplicas) }}
    - --redis-wait-replicas={{ int $v.redis.waitReplicas }}
    {{- end }}
    {{- range $v.processor.trust }}
    - {{ print "--notary-trust=" (regexMatch "^(https:)?/" . | ternary "" "/etc/mcpgate/config/") . | quote }}
    {{- end }}
    {{- with $v.processor.extraArgs }}{{ toYaml . | nindent 4 }}{{ end }}
  env:
    - name: MCPGATE_REDIS
      {{- if $v.redis.urlSecret.name }}
      valueFrom: {secretKeyRef: {{ toJson $v.redis.urlSecret }}}
      {{- else }}
      value: {{ $v.redis.url | default (printf "%s-redis:6379" (include "mcpgate.name" .)) | quote }}
      {{- end }}
    {{- if $inProcess }}
    # This is also the number of Envoy's workers.
    - {name: GOMAXPROCS, value: {{ int $v.standalone.envoy.concurrency | quote }}}
    {{- end }}
    {{- if $v.host.enabled }}{{ include "mcpgate.hostEnv" . | nindent 4 }}{{ end }}
    {{- if and (include "mcpgate.runsCommands" .) (not (include "mcpgate.hostOnSQLite" .)) }}
    # Packages are installed here.
    - {name: MCPGATE_STATE_DIR, value: /home/mcpgate/state}
    {{- end }}
    {{- include "mcpgate.configEnv" . | nindent 4 }}
  {{- with $v.extraEnvFrom }}
  envFrom: {{ toJson . }}
  {{- end }}
  ports:
    - {name: ops, containerPort: 9464}
    {{- if $inProcess }}
    - {name: mcp, containerPort: 8083}
    {{- else if ne $v.mode "standalone" }}
    - {name: grpc, containerPort: 9002}
    {{- if $v.host.enabled }}
    - {name: http-pages, containerPort: 9004}
    {{- end }}
    {{- end }}
  readinessProbe: {httpGet: {path: /readyz, port: ops}, periodSeconds: 2, timeoutSeconds: 5}
  livenessProbe: {httpGet: {path: /livez, port: ops}, timeoutSeconds: 5, failureThreshold: 6}
  resources: {{ toJson $v.processor.resources }}
  {{- include "mcpgate.restricted" 65532 | nindent 2 }}
  volumeMounts:
    {{- include "mcpgate.configMounts" . | nindent 4 }}
    {{- if include "mcpgate.runsCommands" . }}
    - {name: command-home, mountPath: /home/mcpgate}
    - {name: command-tmp, mountPath: /tmp}
    {{- else if $inProcess }}
    - {name: envoy, mountPath: /tmp}
    {{- end }}
    {{- if $inProcess }}{{ include "mcpgate.tlsMounts" . | indent 4 }}{{ end }}
    {{- if $v.host.enabled }}
    - {name: host-runner, mountPath: /run/mcpgate/runner}
    - {name: host-search, mountPath: /var/tmp}
    {{- end }}
    {{- if include "mcpgate.hostOnSQLite" . }}
    - {name: host-state, mountPath: /var/lib/mcpgate/state}
    {{- end }}
{{- end -}}

{{- define "mcpgate.envoy" -}}
{{- $v := .Values -}}
{{- $envoy := $v.standalone.envoy -}}
# Writes Envoy's configuration with the same code as `mcpgate run`.
- name: envoy-config
  {{- include "mcpgate.image" . | nindent 2 }}
  args:
    - envoy-config
    {{- if include "mcpgate.builtinHost" . }}
    - --host
    {{- end }}
    - --out=/run/mcpgate/envoy/envoy.yaml
    - --processor=unix:/run/mcpgate/envoy/processor
    - --admin=unix:/run/mcpgate/envoy/admin
    - --max-heap-mib={{ int $envoy.maxHeapMiB }}
    {{- include "mcpgate.listenerArgs" . | nindent 4 }}
  env:
    {{- include "mcpgate.configEnv" . | nindent 4 }}
  {{- with $v.extraEnvFrom }}
  envFrom: {{ toJson . }}
  {{- end }}
  resources: {{ toJson $v.processor.resources }}
  {{- include "mcpgate.restricted" 65532 | nindent 2 }}
  volumeMounts:
    {{- include "mcpgate.configMounts" . | nindent 4 }}
- name: envoy
  restartPolicy: Always
  image: {{ quote $envoy.image }}
  terminationMessagePolicy: FallbackToLogsOnError
  command: [/usr/local/bin/envoy]
  args:
    - --config-path
    - /run/mcpgate/envoy/envoy.yaml
    - --concurrency
    - {{ int $envoy.concurrency | quote }}
    - --disable-hot-restart
    - --drain-strategy
    - immediate
    - --file-flush-interval-msec
    - "200"
    - --log-level
    - warn
  ports:
    - {name: mcp, containerPort: 8083}
  readinessProbe: {tcpSocket: {port: mcp}, periodSeconds: 2, timeoutSeconds: 5}
  # If only the processor restarts, it leaves Envoy drained. This probe then restarts Envoy too.
  livenessProbe: {tcpSocket: {port: mcp}, timeoutSeconds: 5}
  resources: {{ toJson $envoy.resources }}
  {{- include "mcpgate.restricted" 65532 | nindent 2 }}
  volumeMounts:
    {{- include "mcpgate.configMounts" . | nindent 4 }}
    {{- include "mcpgate.tlsMounts" . | indent 4 }}
{{- end -}}

{{/* What the gateway's pods and the notary's have in common. Takes a dict of root and labels. */}}
{{- define "mcpgate.podSpec" -}}
{{- $v := .root.Values -}}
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
        {{- .labels | nindent 8 }}
{{- range $field, $value := pick $v "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A mesh's sidecar must outlive the calls that a stopping pod still has under way. */}}
{{- define "mcpgate.podAnnotations" -}}
{{ merge (deepCopy .Values.podAnnotations) (dict "sidecar.istio.io/nativeSidecar" "true") | toYaml }}
{{- end -}}

{{/* The extraVolumes that some mounts name. Takes a list of root and the mounts. */}}
{{- define "mcpgate.extraVolumes" -}}
{{- $names := list -}}
{{- range last . }}{{ $names = append $names .name }}{{ end -}}
{{- range (first .).Values.extraVolumes }}
{{- if has .name $names }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}
