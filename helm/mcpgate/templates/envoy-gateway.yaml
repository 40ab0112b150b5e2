{{- define "mcpgate.routeParent" -}}
{{- $gateway := .Values.envoyGateway.gateway -}}
parentRefs:
  - name: {{ quote $gateway.name }}
    namespace: {{ $gateway.namespace | default .Release.Namespace | quote }}
    {{- with $gateway.sectionName }}
    sectionName: {{ quote . }}
    {{- end }}
hostnames: {{ toJson .Values.hostnames }}
{{- end -}}

{{- if eq .Values.mode "envoyGateway" }}
{{- $v := .Values }}
{{- $name := include "mcpgate.name" . }}
{{- $ca := $v.tls.clientCA }}
{{- $targets := list }}
{{- $targetsByLimit := dict }}
{{- range include "mcpgate.routes" . | fromJsonArray }}
{{- $backend := get $v.envoyGateway.backendRefs .name | default .service }}
{{- /* A route must have a backend. If the policy were missing, this one would only refuse these paths. */}}
{{- if .relayed }}{{ $backend = dict "name" $name "port" 9002 }}{{ end }}
{{- if not $backend }}
{{- fail (printf "the upstream of endpoint %s is not like http://SERVICE.NAMESPACE.svc:PORT: set envoyGateway.backendRefs.%[1]s to a Service or Backend that reaches it, with TLS if it is https" .name) }}
{{- end }}
{{- $targets = append $targets (dict "group" "gateway.networking.k8s.io" "kind" "HTTPRoute" "name" (print $name "-" .name)) }}
{{- $_ := set $targetsByLimit .requestBytes (append (get $targetsByLimit .requestBytes | default list) (last $targets)) }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "mcpgate.metadata" (dict "root" $ "suffix" .name) }}
spec:
  {{- include "mcpgate.routeParent" $ | nindent 2 }}
  rules:
    - matches:
        {{- range .paths }}
        - path: {type: Exact, value: {{ quote . }}}
        {{- end }}
        {{- range .keyPaths }}
        - path: {type: RegularExpression, value: {{ quote .pattern }}}
        {{- end }}
        {{- with .approvals }}
        - path: {type: PathPrefix, value: {{ quote . }}}
        {{- end }}
      {{- if and .host (not (regexMatch `^[\d.]+$|:` .host)) }}
      filters:
        - {type: URLRewrite, urlRewrite: {hostname: {{ quote .host }}}}
      {{- end }}
      backendRefs: [{{ toJson $backend }}]
      timeouts: {request: {{ include "mcpgate.longestCallSeconds" $ }}s}
{{- end }}
{{- if include "mcpgate.notary" . }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "mcpgate.metadata" (dict "root" . "name" (print $name ".keys")) }}
spec:
  {{- include "mcpgate.routeParent" . | nindent 2 }}
  rules:
    - matches:
        {{- range include "mcpgate.openPaths" . | fromJsonArray }}
        - {method: GET, path: {type: Exact, value: {{ . }}}}
        - {method: HEAD, path: {type: Exact, value: {{ . }}}}
        {{- end }}
      filters:
        - {type: RequestHeaderModifier, requestHeaderModifier: {remove: [authorization, cookie]}}
      backendRefs: [{name: {{ $name }}-notary, port: 9003}]
{{- end }}
{{- if $v.host.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "mcpgate.metadata" (dict "root" . "name" (print $name ".pages")) }}
spec:
  {{- include "mcpgate.routeParent" . | nindent 2 }}
  rules:
    {{- range include "mcpgate.hostPages" . | fromJsonArray }}
    - matches: [{path: {type: {{ hasSuffix "/" . | ternary "PathPrefix" "Exact" }}, value: {{ . }}}}]
      filters:
        - type: RequestHeaderModifier
          requestHeaderModifier:
            set:
              - {name: x-mcpgate-address, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"}
              # The default access log shows this in place of the path, which may hold a token.
              - {name: x-envoy-original-path, value: {{ . }}}
      backendRefs: [{name: {{ $name }}, port: 9004}]
      # A download takes as long as its client goes on reading.
      timeouts: {request: 0s}
    {{- end }}
{{- end }}
{{- /* Set too high to trip. The processor sheds load itself, with an error that says why. */}}
{{- $breakers := dict "maxConnections" 1000000 "maxPendingRequests" 1000000 "maxParallelRequests" 1000000 "maxParallelRetries" 0 }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
{{ include "mcpgate.metadata" (dict "root" .) }}
spec:
  targetRefs: {{ toJson $targets }}
  extProc:
    - backendRefs: [{name: {{ $name }}, port: 9002}]
      backendSettings:
        circuitBreaker: {{ toJson $breakers }}
      failOpen: false
      # The processor sends a write itself before it answers, and cannot ask Envoy Gateway for more time.
      messageTimeout: {{ include "mcpgate.longestCallSeconds" . }}s
      processingMode:
        request:
          body: Buffered
          attributes: [source.address{{ if or $ca.secretName $ca.configMapName }}, connection.uri_san_peer_certificate{{ end }}]
        response:
          body: FullDuplexStreamed
          attributes: [response.code_details]
{{- range $bytes, $limited := $targetsByLimit }}
{{- $limit := eq (mod $bytes 1048576) 0 | ternary (print (div $bytes 1048576) "Mi") $bytes }}
---
# This replaces the Gateway's own policy on these routes, including any retries.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
{{ include "mcpgate.metadata" (dict "root" $ "suffix" (eq $limit "1Mi" | ternary "" (lower $limit))) }}
spec:
  targetRefs: {{ toJson $limited }}
  # Buffering gives every request a Content-Length, which lets the processor recognize an empty body.
  requestBuffer: {limit: {{ quote $limit }}}
  circuitBreaker: {{ toJson $breakers }}
  timeout:
    tcp: {connectTimeout: 5s}
    http: {connectionIdleTimeout: 250ms, maxConnectionDuration: 300s}
{{- end }}
{{- if $v.envoyGateway.clientTrafficPolicy }}
{{- $gateway := $v.envoyGateway.gateway }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
{{ include "mcpgate.metadata" (dict "root" . "name" (include "mcpgate.sharedName" .) "namespace" $gateway.namespace) }}
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: {{ quote $gateway.name }}
      {{- with $gateway.sectionName }}
      sectionName: {{ quote . }}
      {{- end }}
  timeout:
    http: {requestHeadersReceivedTimeout: 10s, requestReceivedTimeout: 30s}
  headers:
    earlyRequestHeaders:
      removeOnMatch: [{type: Prefix, value: x-envoy-}]
  {{- with $v.clientAddress.trustedHops }}
  clientIPDetection:
    xForwardedFor: {numTrustedHops: {{ int . }}}
  {{- end }}
  {{- if $v.clientAddress.proxyProtocol }}
  proxyProtocol: {optional: false}
  {{- end }}
  {{- if or $ca.secretName $ca.configMapName }}
  tls:
    clientValidation:
      mode: VerifyIfGiven
      caCertificateRefs:
        - {kind: {{ empty $ca.secretName | ternary "ConfigMap" "Secret" }}, name: {{ or $ca.secretName $ca.configMapName | quote }}}
  {{- end }}
{{- end }}
{{- end }}
