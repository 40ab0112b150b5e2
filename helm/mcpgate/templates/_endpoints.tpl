{{/* These templates read mcpgate's config. Lists and maps are returned as JSON. */}}

{{/* The files in the chart's ConfigMap, by name. */}}
{{- define "mcpgate.files" -}}
{{- $files := dict -}}
{{- range $name, $text := .Values.catalogs -}}
  {{- if kindIs "map" $text -}}
    {{- /* Helm splits catalogs.shop.yaml at each dot. */ -}}
    {{- range $extension, $text := $text }}{{ $_ := set $files (print $name "." $extension) $text }}{{ end -}}
  {{- else }}{{ $_ := set $files $name $text }}{{ end -}}
{{- end -}}
{{- range $name, $value := dict "mcpgate.yaml" .Values.config "host-plans.yaml" .Values.host.plans -}}
  {{- with $value }}{{ $_ := set $files $name (kindIs "string" . | ternary . (toYaml .)) }}{{ end -}}
{{- end -}}
{{- range $name, $text := $files -}}
  {{- if contains "\x00" $text }}{{ fail (printf "%s is not UTF-8 text, which a ConfigMap needs: save it as UTF-8" $name) }}{{ end -}}
{{- end -}}
{{- toJson $files -}}
{{- end -}}

{{/* The endpoints of the config. The list is empty if the config is in existingConfigMap. */}}
{{- define "mcpgate.endpoints" -}}
{{- if .Values.config -}}
  {{- $config := get (include "mcpgate.files" . | fromJson) "mcpgate.yaml" | fromYaml -}}
  {{- if not (and $config.endpoints (kindIs "slice" $config.endpoints)) -}}
    {{- fail (printf "config has no list of endpoints (%s): give the file with --set-file config=FILE, and test it with `mcpgate check FILE`" ($config.Error | default "it is missing")) -}}
  {{- end -}}
  {{- range $config.endpoints -}}
    {{- if not (and (kindIs "map" .) .name .path (or (and .catalog .upstream) (and .sources (kindIs "slice" .sources)))) -}}
      {{- fail "each endpoint of config needs a name, a path, and either sources or a catalog and an upstream: test it with `mcpgate check FILE`" -}}
    {{- end -}}
    {{- range .sources -}}
      {{- if not (and (kindIs "map" .) .name (or (and .catalog .upstream) (kindIs "map" .mcp) (eq (toString .mcp) "host"))) -}}
        {{- fail "each source of config needs a name, and either mcp or a catalog and an upstream: test it with `mcpgate check FILE`" -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $config.endpoints -}}
{{- else if .Values.apiURL -}}
  {{- list
    (dict "name" "kenwea" "path" "/mcp/v1" "catalog" "builtin:kenwea" "upstream" (dict "url" .Values.apiURL))
    (dict "name" "notary" "path" "/notary/v1" "catalog" "builtin:notary" "upstream" "notary") | toJson -}}
{{- else if include "mcpgate.builtinHost" . -}}
  [{"name": "host", "path": "/mcp", "auth": "host", "sources": [{"name": "host", "mcp": "host"}]}]
{{- else }}[]{{ end -}}
{{- end -}}

{{/* The sources of all endpoints. An endpoint with a catalog and an upstream is its own source. */}}
{{- define "mcpgate.sources" -}}
{{- $sources := list -}}
{{- range include "mcpgate.endpoints" . | fromJsonArray }}{{ $sources = concat $sources (.sources | default (list .)) }}{{ end -}}
{{- toJson $sources -}}
{{- end -}}

{{/* The variables that the config reads, each as ${NAME}. $${ is a literal ${. */}}
{{- define "mcpgate.variables" -}}
{{- regexFindAll `\$\{\w+\}` (include "mcpgate.endpoints" . | replace "$${" "") -1 | uniq | sortAlpha | toJson -}}
{{- end -}}

{{/* Empty unless the notary runs. */}}
{{- define "mcpgate.notary" -}}
{{- range include "mcpgate.sources" . | fromJsonArray -}}
  {{- if kindIs "string" .upstream }}true{{ end -}}
{{- else }}{{ .Values.notary.keysSecret }}{{ end -}}
{{- end -}}

{{/* Empty unless a source is a command or a package, or may be one in a config that the chart cannot read. */}}
{{- define "mcpgate.runsCommands" -}}
{{- range include "mcpgate.sources" . | fromJsonArray -}}
  {{- if and (kindIs "map" .mcp) (or .mcp.command .mcp.package) }}true{{ end -}}
{{- else }}true{{ end -}}
{{- end -}}

{{/* The largest request body of an endpoint, in bytes. The processor checks the setting. */}}
{{- define "mcpgate.requestBytes" -}}
{{- $size := (.limits).requestBytes | default 0 -}}
{{- range .sources -}}
  {{- /* The host's largest document needs this. */ -}}
  {{- if eq (toString .mcp) "host" }}{{ $size = $size | default "13MiB" }}{{ end -}}
{{- end -}}
{{- if kindIs "string" $size -}}
  {{- $unit := get (dict "k" 1024 "m" 1048576) (regexFind "[km]" (lower $size)) | default 1 -}}
  {{- $size = mul (regexFind `\d+` $size | atoi) $unit -}}
{{- end -}}
{{- max (int64 $size) 1048576 -}}
{{- end -}}

{{/*
A route for each endpoint: name, paths, requestBytes, host and authority (as the upstream
expects them), and service, if the upstream is a plain HTTP Service. An endpoint
with sources has relayed in place of the last three: the processor sends its every call.
One that may need approval also has approvals: the path of that page, and of all below it.
keyPaths are those with a secret in them: each has a path, as the config writes it, and a pattern that matches it.
*/}}
{{- define "mcpgate.routes" -}}
{{- $routes := list -}}
{{- $login := list "/login/mcp" -}}
{{- range include "mcpgate.endpoints" . | fromJsonArray -}}
  {{- $path := regexReplaceAll "/+$" (trim .path) "" -}}
  {{- $bases := list $path -}}
  {{- /* Clients sign in to the first endpoint whose callers are the host's tenants. */ -}}
  {{- if eq (toString .auth) "host" }}{{ $bases = concat $bases $login }}{{ $login = list }}{{ end -}}
  {{- $route := dict "name" (toString .name) "paths" list -}}
  {{- range $bases -}}
    {{- $_ := set $route "paths" (concat $route.paths (list . (print . "/") (print . "/health") (print "/.well-known/oauth-protected-resource" .))) -}}
  {{- end -}}
  {{- $_ := set $route "requestBytes" (include "mcpgate.requestBytes" .) -}}
  {{- range $section := prepend (.overrides | default list) . -}}
    {{- if and (kindIs "map" $section) (hasKey $section "approval") }}{{ $_ := set $route "approvals" (print $path "/approvals") }}{{ end -}}
  {{- end -}}
  {{- $keyPaths := eq (toString .auth) "host" | ternary (list (print "/u/{key}" $path) (print "/i/{key}" $path)) list -}}
  {{- if kindIs "map" .auth }}{{ $keyPaths = list (.auth.identify).keyPath | compact }}{{ end -}}
  {{- range $keyPaths -}}
    {{- $pattern := trimSuffix "/" . | regexQuoteMeta | replace `\{key\}` "[^/]+" -}}
    {{- $_ := set $route "keyPaths" (append ($route.keyPaths | default list) (dict "path" . "pattern" (print $pattern "(/|/health)?"))) -}}
  {{- end -}}
  {{- if .sources -}}
    {{- $routes = append $routes (set $route "relayed" true) -}}
    {{- continue -}}
  {{- end -}}
  {{- $text := printf "http://%s-notary:9003" (include "mcpgate.name" $) -}}
  {{- if kindIs "map" .upstream }}{{ $text = toString .upstream.url | trim }}{{ end -}}
  {{- if not (regexMatch "^(?i)https?://[^/$]+(/|$)" $text) -}}
    {{- fail (printf "mode %s routes to the upstream of endpoint %s, so its URL must be known here: write it out, as http://SERVICE.NAMESPACE.svc:PORT" $.Values.mode $route.name) -}}
  {{- end -}}
  {{- $url := regexFind "^[^/]+//[^/]+" $text | lower | urlParse -}}
  {{- $route = merge $route (dict "host" $url.hostname "authority" $url.host) -}}
  {{- if and (eq $url.scheme "http") (regexMatch `^[a-z][a-z0-9-]*(\.[a-z0-9-]+\.svc(\..*)?)?$` $url.hostname) (ne $url.hostname "localhost") -}}
    {{- $labels := append (splitList "." $url.hostname) $.Release.Namespace -}}
    {{- $port := regexFind `:\d+$` $url.host | trimPrefix ":" | default "80" | atoi -}}
    {{- $_ := set $route "service" (dict "name" (index $labels 0) "namespace" (index $labels 1) "port" $port) -}}
  {{- end -}}
  {{- $routes = append $routes $route -}}
{{- end -}}
{{- toJson $routes -}}
{{- end -}}

{{/* The notary's public keys, which anyone may GET. These paths bypass the processor. */}}
{{- define "mcpgate.openPaths" -}}
["/.well-known/kenwea-attestation-keys.json", "/.well-known/kenwea-attestation-key"]
{{- end -}}

{{/* Longer than any timeout that a catalog may set. The processor applies each tool's own timeout. */}}
{{- define "mcpgate.longestCallSeconds" }}660{{ end -}}
