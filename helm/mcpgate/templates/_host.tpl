{{/* Empty unless the host is served as the built-in endpoint, with no config. */}}
{{- define "mcpgate.builtinHost" -}}
{{- if and .Values.host.enabled (not (or .Values.config .Values.existingConfigMap)) }}true{{ end -}}
{{- end -}}

{{/* Empty unless the host keeps its data in SQLite, on a volume. */}}
{{- define "mcpgate.hostOnSQLite" -}}
{{- if and .Values.host.enabled (not .Values.host.databaseSecret.name) }}true{{ end -}}
{{- end -}}

{{- define "mcpgate.hostURL" -}}
{{ .Values.host.publicURL | default (include "mcpgate.publicURL" .) }}
{{- end -}}

{{/* The host's pages, which bypass the processor. One that ends in a slash stands for all below it. */}}
{{- define "mcpgate.hostPages" -}}
["/help", "/help/", "/status", "/status.json", "/healthz", "/plans.json", "/llms.txt", "/llms-install.md",
 "/x/", "/claim/", "/export/", "/billing/", "/login/", "/.well-known/mcp/", "/.well-known/oauth-authorization-server/login"]
{{- end -}}

{{- define "mcpgate.checkHost" -}}
{{- $v := .Values -}}
{{- $host := $v.host -}}
{{- $named := false -}}
{{- range include "mcpgate.sources" . | fromJsonArray }}{{ $named = or $named (kindIs "string" .mcp) }}{{ end -}}
{{- if not $host.enabled -}}
  {{- if $named }}{{ fail "config has a source with `mcp: host`: set host.enabled, for its storage and its runner" }}{{ end -}}
{{- else if $v.apiURL -}}
  {{- fail "the host and the built-in endpoints of apiURL need a config to be served together: remove apiURL, or write one" -}}
{{- else if and $v.config (not $named) -}}
  {{- fail "no endpoint of config serves the host: add the source {name: host, mcp: host}, or remove host.enabled" -}}
{{- else if not (include "mcpgate.hostURL" .) -}}
  {{- fail "the host gives agents URLs of itself: set hostnames, or host.publicURL" -}}
{{- else if not $host.databaseSecret.name -}}
  {{- if or (gt (int $v.replicas) 1) $v.autoscaling.enabled -}}
    {{- fail "SQLite serves one pod: set replicas=1 without autoscaling, or use PostgreSQL with host.databaseSecret.name" -}}
  {{- end -}}
{{- else if not $host.masterKeySecret.name -}}
  {{- fail "replicas on PostgreSQL share one master key: run `kubectl create secret generic host-key --from-literal key=$(openssl rand -hex 32)`, and set host.masterKeySecret.name=host-key" -}}
{{- else if $host.storage.existingClaim -}}
  {{- fail "the host has two databases: keep host.databaseSecret or host.storage.existingClaim" -}}
{{- end -}}
{{- end -}}

{{/* These are variables and not flags, so that `kubectl exec -- mcpgate host ...` has them too. */}}
{{- define "mcpgate.hostEnv" -}}
{{- $host := .Values.host -}}
- {name: MCPGATE_HOST_RUNNER, value: /run/mcpgate/runner/socket}
- {name: MCPGATE_HOST_SIGNUP, value: {{ $host.signup }}}
- {name: MCPHOST_PUBLIC_URL, value: {{ include "mcpgate.hostURL" . | quote }}}
{{- if $host.plans }}
- {name: MCPGATE_HOST_PLANS, value: /etc/mcpgate/config/host-plans.yaml}
{{- end }}
{{- if $host.masterKeySecret.name }}
- {name: MCPHOST_SECRET_KEY, valueFrom: {secretKeyRef: {{ toJson $host.masterKeySecret }}}}
{{- end }}
{{- if $host.databaseSecret.name }}
- {name: MCPGATE_DATABASE, valueFrom: {secretKeyRef: {{ toJson $host.databaseSecret }}}}
{{- else }}
- {name: MCPGATE_STATE_DIR, value: /var/lib/mcpgate/state}
{{- end }}
{{- end -}}

{{- define "mcpgate.hostRunner" -}}
{{- $runner := .Values.host.runner -}}
# The runner executes tenants' code, so it has its own user, no environment and no secrets.
# It has no probe: without it the pod still serves all but sandboxed tools.
- name: host-runner
  restartPolicy: Always
  {{- include "mcpgate.image" . | nindent 2 }}
  args:
    - host
    - runner
    - --listen=/run/mcpgate/runner/socket
    - --dir=/var/lib/mcpgate/scratch
    - --ops-listen=:9466
    - --own-host={{ (include "mcpgate.hostURL" . | urlParse).hostname }}
    {{- with $runner.extraArgs }}{{ toYaml . | nindent 4 }}{{ end }}
  ports:
    - {name: runner-ops, containerPort: 9466}
  resources: {{ toJson $runner.resources }}
  {{- include "mcpgate.restricted" 60900 | nindent 2 }}
  volumeMounts:
    - {name: host-runner, mountPath: /run/mcpgate/runner}
    - {name: host-scratch, mountPath: /var/lib/mcpgate/scratch}
    {{- with $runner.extraVolumeMounts }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end -}}

{{- define "mcpgate.hostVolumes" -}}
{{- $host := .Values.host -}}
- {name: host-runner, emptyDir: {}}
# For the copies of documents that searches run on. The host keeps them to 4 GiB.
- {name: host-search, emptyDir: {}}
- {name: host-scratch, emptyDir: {sizeLimit: {{ $host.runner.scratchSize }}}}
{{- if include "mcpgate.hostOnSQLite" . }}
- {name: host-state, persistentVolumeClaim: {claimName: {{ $host.storage.existingClaim | default (print (include "mcpgate.name" .) "-host") | quote }}}}
{{- end }}
{{- end -}}
