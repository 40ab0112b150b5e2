{{- $v := .Values -}}
{{- if $v.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "mcpgate.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "mcpgate.gatewayLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq $v.mode "standalone" }}
    # The processor and the notary are on Unix sockets.
    - ports: [{port: 8083}]
    {{- else }}
    # The processor trusts the client address and identity that Envoy reports, and the notary has no authentication.
    - ports: [{port: 9002}, {port: 9003}]
    {{- end }}
      {{- if $v.networkPolicy.from }}
      from: {{ toJson $v.networkPolicy.from }}
      {{- else if ne $v.mode "standalone" }}
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ (get $v $v.mode).proxyNamespace | quote }}}
          podSelector:
            {{- if eq $v.mode "istio" }}
            matchLabels: {{ include "mcpgate.istioProxyLabels" . }}
            {{- else }}
            matchLabels:
              gateway.envoyproxy.io/owning-gateway-name: {{ quote $v.envoyGateway.gateway.name }}
              gateway.envoyproxy.io/owning-gateway-namespace: {{ $v.envoyGateway.gateway.namespace | default .Release.Namespace | quote }}
            {{- end }}
      {{- end }}
    {{- with $v.networkPolicy.metricsFrom }}
    - ports: [{port: 9464}, {port: 9465}]
      from: {{ toJson . }}
    {{- end }}
{{- if $v.redis.bundled.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "mcpgate.metadata" (dict "root" . "suffix" "redis") }}
spec:
  podSelector:
    matchLabels:
      {{- include "mcpgate.redisLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels:
              {{- include "mcpgate.gatewayLabels" . | nindent 14 }}
{{- end }}
{{- end }}
