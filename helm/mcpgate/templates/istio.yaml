{{- if eq .Values.mode "istio" }}
{{- $istio := .Values.istio }}
{{- $id := include "mcpgate.sharedName" . }}
{{- $service := printf "%s.%s.svc.%s" (include "mcpgate.name" .) .Release.Namespace $istio.clusterDomain }}
{{- $routes := list }}
{{- $processors := list "processor" }}
{{- range include "mcpgate.routes" . | fromJsonArray }}
{{- $route := . }}
{{- $routes = append $routes (merge (dict "id" (print $id "." .name) "processor" "processor") $route) }}
{{- /* Each path with a key gets a route of its own, which hides the key from the access log. */}}
{{- range $i, $keyPath := .keyPaths }}
{{- $own := dict "id" (print $id "." $route.name ".key" $i) "processor" "key_processor" "keyPath" .path "keyPattern" .pattern }}
{{- $routes = append $routes (merge $own (omit $route "paths" "approvals")) }}
{{- $processors = list "processor" "key_processor" }}
{{- end }}
{{- end }}
apiVersion: networking.istio.io/v1
kind: VirtualService
{{ include "mcpgate.metadata" (dict "root" .) }}
spec:
  gateways: [{{ printf "%s/%s" ($istio.gateway.namespace | default .Release.Namespace) $istio.gateway.name | quote }}]
  hosts: {{ toJson .Values.hostnames }}
  http:
    {{- range $routes }}
    - name: {{ .id }}
      match:
        {{- range .paths }}
        - uri: {exact: {{ quote . }}}
        {{- end }}
        {{- with .keyPattern }}
        - uri: {regex: {{ quote . }}}
        {{- end }}
        {{- with .approvals }}
        - uri: {exact: {{ quote . }}}
        - uri: {prefix: {{ print . "/" | quote }}}
        {{- end }}
      # The patch that enables the processor also sets the upstream, so nothing is forwarded unchecked if the patch does not apply.
      directResponse:
        status: 503
        body: {string: "The EnvoyFilter of mcpgate does not apply to this gateway. Check istio.proxyNamespace and istio.proxyLabels.\n"}
    {{- end }}
    {{- if include "mcpgate.notary" . }}
    - name: {{ $id }}..keys
      match:
        {{- range include "mcpgate.openPaths" . | fromJsonArray }}
        - {method: {regex: GET|HEAD}, uri: {exact: {{ . }}}}
        {{- end }}
      headers: {request: {remove: [authorization, cookie]}}
      retries: {attempts: 0}
      route:
        - destination: {host: {{ include "mcpgate.name" . }}-notary.{{ .Release.Namespace }}.svc.{{ $istio.clusterDomain }}, port: {number: 9003}}
    {{- end }}
    {{- if .Values.host.enabled }}
    {{- range include "mcpgate.hostPages" . | fromJsonArray }}
    - name: {{ $id }}..pages
      match: [{uri: { {{- hasSuffix "/" . | ternary "prefix" "exact" }}: {{ . }}}}]
      # Istio's log formats show the second header in place of the path, which may hold a token.
      headers: {request: {set: {x-mcpgate-address: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%", x-envoy-original-path: {{ . }}}}}
      retries: {attempts: 0}
      route:
        - destination: {host: {{ $service }}, port: {number: 9004}}
    {{- end }}
    {{- end }}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "mcpgate.metadata" (dict "root" . "name" $id "namespace" $istio.proxyNamespace) }}
spec:
  workloadSelector:
    labels: {{ include "mcpgate.istioProxyLabels" . }}
  configPatches:
    {{- if has "key_processor" $processors }}
    - applyTo: HTTP_FILTER
      match: {{ include "mcpgate.istioRouter" . }}
      patch:
        operation: INSERT_BEFORE
        value:
          name: {{ $id }}.logged_path
          disabled: true
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
    {{- end }}
    - applyTo: HTTP_FILTER
      match: {{ include "mcpgate.istioRouter" . }}
      patch:
        operation: INSERT_BEFORE
        value:
          name: {{ $id }}.request_buffer
          disabled: true
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
            max_request_bytes: {{ include "mcpgate.requestBytes" dict }}
    {{- range $processors }}
    - applyTo: HTTP_FILTER
      match: {{ include "mcpgate.istioRouter" $ }}
      patch:
        operation: INSERT_BEFORE
        value:
          name: {{ $id }}.{{ . }}
          disabled: true
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
            grpc_service:
              envoy_grpc: {cluster_name: "outbound|9002||{{ $service }}", authority: mcpgate}
            failure_mode_allow: false
            message_timeout: 10s
            # The processor asks for longer while it sends a write itself.
            max_message_timeout: {{ include "mcpgate.longestCallSeconds" $ }}s
            processing_mode:
              request_header_mode: SEND
              request_body_mode: BUFFERED
              request_trailer_mode: SEND
              response_header_mode: SEND
              response_body_mode: FULL_DUPLEX_STREAMED
              response_trailer_mode: SEND
            request_attributes: [source.address{{ if $istio.verifiesClientCertificates }}, connection.uri_san_peer_certificate{{ end }}]
            response_attributes: [response.code_details]
            {{- if eq . "processor" }}
            mutation_rules: {allow_all_routing: true, allow_envoy: true, disallow_is_error: true}
            {{- else }}
            # The processor removes every header, and this one must stay for the log.
            mutation_rules: {allow_all_routing: true, allow_envoy: true, disallow_expression: {regex: x-envoy-original-path}}
            {{- end }}
    {{- end }}
    # The window bounds what Envoy queues for the processor on each stream.
    - applyTo: CLUSTER
      match: {context: GATEWAY, cluster: {service: {{ $service }}, portNumber: 9002}}
      patch:
        operation: MERGE
        value:
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              explicit_http_config: {http2_protocol_options: {initial_stream_window_size: 262144}}
    {{- range $routes }}
    {{- $destination := get $istio.destinations .name }}
    {{- if and .service (not $destination) }}
    {{- $destination = dict "host" (printf "%s.%s.svc.%s" .service.name .service.namespace $istio.clusterDomain) "port" .service.port }}
    {{- else if not (or $destination .relayed) }}
    {{- fail (printf "the upstream of endpoint %s is not like http://SERVICE.NAMESPACE.svc:PORT: set istio.destinations.%[1]s to the host and port by which the mesh knows it, with a DestinationRule for TLS if it is https" .name) }}
    {{- end }}
    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration: {vhost: {route: {name: {{ .id }}}}}
      patch:
        operation: MERGE
        value:
          {{- if not .relayed }}
          route:
            cluster: "outbound|{{ int $destination.port }}||{{ $destination.host }}"
            host_rewrite_literal: {{ quote .authority }}
            timeout: {{ include "mcpgate.longestCallSeconds" $ }}s
          {{- end }}
          typed_per_filter_config:
            {{ $id }}.request_buffer:
              "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.BufferPerRoute
              buffer: {max_request_bytes: {{ .requestBytes }}}
            {{- if .keyPattern }}
            # Istio's log formats show this header in place of the path.
            {{ $id }}.logged_path:
              "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutationPerRoute
              mutations:
                request_mutations:
                  - append: {header: {key: x-envoy-original-path, value: {{ quote .keyPath }}}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}
            {{- end }}
            {{ $id }}.{{ .processor }}:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute
              overrides: {}
    {{- end }}
{{- end }}

{{- define "mcpgate.istioRouter" -}}
{context: GATEWAY, listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.router}}}}}
{{- end }}
