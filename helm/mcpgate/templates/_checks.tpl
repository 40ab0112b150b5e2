{{/* Reports the mistakes in values that the schema cannot detect, or cannot explain well. */}}
{{- define "mcpgate.check" -}}
{{- $v := .Values -}}
{{- $standalone := eq $v.mode "standalone" -}}

{{- if not (and $v.image.repository $v.image.tag) -}}
  {{- fail "no image is published: build the Dockerfile, push it, and set image.repository and image.tag" -}}
{{- end -}}

{{- if and $v.standalone.inProcess (not $standalone) -}}
  {{- fail (printf "in mode %s the Gateway's Envoy is not ours, and reaches the gate only over ext_proc: remove standalone.inProcess" $v.mode) -}}
{{- end -}}

{{- range $v.extraEnv -}}
  {{- if or (eq .name "KENWEA_REDIS_ADDR") (and $v.apiURL (eq .name "KENWEA_API_BASE_URL")) -}}
    {{- fail (printf "%s in extraEnv would be ignored: remove it, and set redis.url, redis.urlSecret or apiURL" .name) -}}
  {{- end -}}
{{- end -}}

{{- if and $v.config $v.apiURL -}}
  {{- fail "a config names its own upstreams: remove apiURL, or remove config" -}}
{{- else if not (or $v.config $v.apiURL $v.existingConfigMap $v.host.enabled) -}}
  {{- fail "there is nothing to serve: add --set-file config=mcpgate.yaml, or set apiURL for the built-in endpoints, or host.enabled" -}}
{{- else if not (or $v.config $v.apiURL (include "mcpgate.builtinHost" .) $standalone) -}}
  {{- fail (printf "mode %s needs the endpoints for its routes, and cannot read existingConfigMap: set config too" $v.mode) -}}
{{- end -}}
{{- include "mcpgate.checkHost" . -}}
{{- $files := include "mcpgate.files" . | fromJson -}}
{{- $endpoints := include "mcpgate.endpoints" . | fromJsonArray -}}
{{- range include "mcpgate.sources" . | fromJsonArray -}}
  {{- $named := list .catalog -}}
  {{- if kindIs "map" .mcp -}}
    {{- $named = concat $named (list .mcp.caFile .mcp.record) -}}
    {{- if and .mcp.package (not .mcp.record) -}}
      {{- fail (printf "pods must share the record of the package %s: add `record: %s.json` to its source, write that with `mcpgate lock`, and add --set-file catalogs.%[2]s.json=%[2]s.json" .mcp.package .name) -}}
    {{- else if and .mcp.package (not $v.processor.trust) -}}
      {{- fail (printf "the record of %s needs a trusted key: run `mcpgate notary keys list --json > trusted.json` where it was written, and add --set-file catalogs.trusted.json=trusted.json --set 'processor.trust={trusted.json}'" .mcp.package) -}}
    {{- end -}}
  {{- end -}}
  {{- if kindIs "map" .upstream }}{{ $named = append $named .upstream.caFile }}{{ end -}}
  {{- range compact $named -}}
    {{- if not (or (regexMatch "^(builtin:|/)" .) (hasKey $files (clean .)) $v.existingConfigMap) -}}
      {{- fail (printf "config names the file %s: call it %s there, and add --set-file catalogs.%[2]s=%[1]s" . (base . | regexFind "[^.]*\\.?[^.]*$")) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $endpoints -}}
  {{- $named := list (.approval).keys -}}
  {{- if kindIs "map" .auth }}{{ $named = append $named (get .auth "keys") }}{{ end -}}
  {{- range compact $named -}}
    {{- if and (not (hasPrefix "/" .)) (contains "/" (clean .)) -}}
      {{- fail (printf "config names the key file %s, and all files are in one folder: call it %s there" . (base .)) -}}
    {{- else if not (or (hasPrefix "/" .) (hasKey $files (clean .)) $v.keysSecret $v.existingConfigMap) -}}
      {{- fail (printf "config names the key file %s: run `kubectl create secret generic mcpgate-keys --from-file %[1]s`, and set keysSecret=mcpgate-keys" .) -}}
    {{- end -}}
  {{- end -}}
  {{- if and .lock (not (or (hasPrefix "/" .lock) (hasKey $files (clean .lock)) $v.existingConfigMap)) -}}
    {{- fail (printf "config names the lock file %s: call it mcpgate.lock there, and add --set-file catalogs.mcpgate.lock=%[1]s" .lock) -}}
  {{- end -}}
{{- end -}}
{{- $variables := list "${HOME}" "${PATH}" -}}
{{- range $v.extraEnv }}{{ $variables = append $variables (printf "${%s}" .name) }}{{ end -}}
{{- range include "mcpgate.variables" . | fromJsonArray -}}
  {{- if not (or (has . $variables) $v.extraEnvFrom) -}}
    {{- fail (printf "config reads %s: add it to extraEnv, or its Secret to extraEnvFrom" .) -}}
  {{- end -}}
{{- end -}}

{{- if ne 1 (list $v.redis.url $v.redis.urlSecret.name $v.redis.bundled.enabled | compact | len) -}}
  {{- fail "replicas share their state in Redis: set exactly one of redis.url, redis.urlSecret.name and, for a trial, redis.bundled.enabled" -}}
{{- else if regexMatch "@|password=" $v.redis.url -}}
  {{- fail "redis.url would show its password to all who can read the pod: put the URL in a Secret, and set redis.urlSecret.name" -}}
{{- else if eq (trim $v.redis.url) "embedded" -}}
  {{- fail "an embedded Redis is not shared, so a write could run once on each pod: set redis.bundled.enabled in its place" -}}
{{- else if and $v.redis.bundled.enabled $v.redis.waitReplicas -}}
  {{- fail "the bundled Redis has no replica to wait for: remove redis.waitReplicas" -}}
{{- end -}}

{{- range $endpoints -}}
  {{- range .sources -}}
    {{- if and (kindIs "string" .upstream) (not $standalone) -}}
      {{- fail (printf "in mode %s the notary cannot be the source %s among others: give it an endpoint of its own, with catalog and upstream" $v.mode .name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and (include "mcpgate.notary" .) (not $v.notary.keysSecret) -}}
  {{- fail "the notary needs keys: run `mcpgate notary keys create --keys keys.json` and `kubectl create secret generic notary-keys --from-file keys.json`, and set notary.keysSecret=notary-keys" -}}
{{- end -}}
{{- if contains "@" $v.notary.proxy.url -}}
  {{- fail "notary.proxy.url would show its password to all who can read the pod: put the URL in a Secret, and set notary.proxy.urlSecret.name" -}}
{{- else if and $v.notary.loginsFor (not $v.networkPolicy.enabled) -}}
  {{- fail "any pod could tell the notary that it is one of notary.loginsFor: set networkPolicy.enabled" -}}
{{- end -}}
{{- if and $v.autoscaling.enabled (gt (int $v.autoscaling.minReplicas) (int $v.autoscaling.maxReplicas)) -}}
  {{- fail "autoscaling.minReplicas is above maxReplicas: correct one" -}}
{{- end -}}

{{- $tls := include "mcpgate.tlsSecret" . -}}
{{- $clientCA := list $v.tls.clientCA.secretName $v.tls.clientCA.configMapName | compact -}}
{{- $edge := or $clientCA $v.clientAddress.trustedHops $v.clientAddress.proxyProtocol -}}
{{- if eq 2 (len $clientCA) }}{{ fail "tls.clientCA has two sources: keep secretName or configMapName" }}{{ end -}}
{{- range $endpoints -}}
  {{- if and (kindIs "map" .auth) (hasKey .auth "spiffe") (not (eq $v.mode "istio" | ternary $v.istio.verifiesClientCertificates $clientCA)) -}}
    {{- fail (printf "endpoint %s knows its callers by their certificates: set tls.clientCA to the trust bundle or, in mode istio, istio.verifiesClientCertificates" .name) -}}
  {{- end -}}
{{- end -}}
{{- if and (not $v.hostnames) (or $v.tls.issuerRef (not $standalone)) -}}
  {{- fail "the routes or the certificate need a name: set hostnames, as in --set 'hostnames={mcp.example.com}'" -}}
{{- end -}}
{{- if $standalone -}}
  {{- if and $clientCA (not $tls) -}}
    {{- fail "client certificates need TLS: set tls.secretName or tls.issuerRef, or remove tls.clientCA" -}}
  {{- else if not (or $tls $v.tls.offloaded (eq $v.standalone.service.type "ClusterIP")) -}}
    {{- fail "a public Service without TLS would expose callers' keys: set tls.secretName or tls.issuerRef, or tls.offloaded if the load balancer ends TLS" -}}
  {{- end -}}
{{- else if $tls -}}
  {{- fail (printf "in mode %s the Gateway ends TLS: give it the certificate, and remove tls.secretName and tls.issuerRef" $v.mode) -}}
{{- else if not (get $v $v.mode).gateway.name -}}
  {{- fail (printf "the routes need a Gateway to attach to: set %s.gateway.name" $v.mode) -}}
{{- else if and $edge (eq $v.mode "istio") -}}
  {{- fail "Istio's gateway decides these: remove clientAddress and tls.clientCA, and set its gatewayTopology or istio.verifiesClientCertificates" -}}
{{- else if and $edge (not $v.envoyGateway.clientTrafficPolicy) -}}
  {{- fail "clientAddress and tls.clientCA apply to the whole Gateway: set envoyGateway.clientTrafficPolicy to allow that, or remove them" -}}
{{- end -}}
{{- end -}}
