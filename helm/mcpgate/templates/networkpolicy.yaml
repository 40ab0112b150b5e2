{{/*
Lets callers reach some ports of some pods, and networkPolicy.metricsFrom others.
Takes a dict of root, labels, ports, from (empty for anyone), probed, and any of suffix and metricsPorts.

In Istio's ambient mode every connection arrives on port 15008, from the caller's own
address. The kubelet's probes arrive on their own ports, from two fixed addresses.
*/}}
{{- define "mcpgate.networkPolicy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "mcpgate.metadata" (dict "root" .root "suffix" .suffix) }}
spec:
  podSelector:
    matchLabels:
      {{- include .labels .root | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{{ range .ports }}{port: {{ . }}}, {{ end }}{port: 15008}]
      {{- with .from }}
      from: {{ toJson . }}
      {{- end }}
    {{- if and .metricsPorts .root.Values.networkPolicy.metricsFrom }}
    - ports: [{{ range .metricsPorts }}{port: {{ . }}}, {{ end }}{port: 15008}]
      from: {{ toJson .root.Values.networkPolicy.metricsFrom }}
    {{- end }}
    - ports:
        {{- range .probed }}
        - {port: {{ . }}}
        {{- end }}
      from:
        - ipBlock: {cidr: 169.254.7.127/32}
        - ipBlock: {cidr: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"}
{{- end }}

{{/*
Port 15008 leads to every port of a pod, so whoever may read the metrics could reach the
other ports too. This closes them to the mesh's members outside the callers' namespace.
Takes a dict of root, labels, ports, namespace and, if needed, suffix.
*/}}
{{- define "mcpgate.meshPolicy" }}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
{{ include "mcpgate.metadata" (dict "root" .root "suffix" .suffix) }}
spec:
  selector:
    matchLabels:
      {{- include .labels .root | nindent 6 }}
  action: DENY
  rules:
    - from: [{source: {principals: ["*"], notNamespaces: [{{ quote .namespace }}]}}]
      to: [{operation: {ports: {{ toStrings .ports | toJson }}}}]
{{- end }}

{{- $v := .Values }}
{{- if $v.networkPolicy.enabled }}
{{- $standalone := eq $v.mode "standalone" }}
{{- $gatewayPods := list (dict "podSelector" (dict "matchLabels" (include "mcpgate.gatewayLabels" . | fromYaml))) }}

{{- /* The Envoys, which call the processor and the notary. */}}
{{- $envoys := $gatewayPods }}
{{- $envoyNamespace := .Release.Namespace }}
{{- if not $standalone }}
  {{- $envoyNamespace = (get $v $v.mode).proxyNamespace }}
  {{- $gateway := $v.envoyGateway.gateway }}
  {{- $labels := dict "gateway.envoyproxy.io/owning-gateway-name" $gateway.name "gateway.envoyproxy.io/owning-gateway-namespace" ($gateway.namespace | default .Release.Namespace) }}
  {{- if eq $v.mode "istio" }}{{ $labels = include "mcpgate.istioProxyLabels" . | fromJson }}{{ end }}
  {{- $envoys = $v.networkPolicy.from | default (list (dict
    "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" $envoyNamespace))
    "podSelector" (dict "matchLabels" $labels))) }}
{{- end }}
{{- $hasIstio := or (eq $v.mode "istio") (.Capabilities.APIVersions.Has "security.istio.io/v1") }}
{{- $meshPolicy := and $hasIstio (or $standalone (not $v.networkPolicy.from)) }}

{{- $gateway := dict "root" . "labels" "mcpgate.gatewayLabels" "metricsPorts" ($v.host.enabled | ternary (list 9464 9466) (list 9464)) }}
{{- if $standalone }}
  {{- /* The processor is on a Unix socket. */}}
  {{- include "mcpgate.networkPolicy" (merge $gateway (dict "ports" (list 8083) "from" $v.networkPolicy.from "probed" (list 8083 9464))) }}
{{- else }}
  {{- /* The processor trusts the client address and identity that Envoy reports. */}}
  {{- $gateway = merge $gateway (dict "ports" ($v.host.enabled | ternary (list 9002 9004) (list 9002)) "from" $envoys "namespace" $envoyNamespace "probed" (list 9464)) }}
  {{- include "mcpgate.networkPolicy" $gateway }}
  {{- if $meshPolicy }}{{ include "mcpgate.meshPolicy" $gateway }}{{ end }}
{{- end }}

{{- if include "mcpgate.notary" . }}
  {{- /* The notary has no authentication. */}}
  {{- $notary := dict "root" . "suffix" "notary" "labels" "mcpgate.notaryLabels" "ports" (list 9003) "from" $envoys "namespace" $envoyNamespace "metricsPorts" (list 9465) "probed" (list 9465) }}
  {{- include "mcpgate.networkPolicy" $notary }}
  {{- if $meshPolicy }}{{ include "mcpgate.meshPolicy" $notary }}{{ end }}
{{- end }}

{{- if $v.redis.bundled.enabled }}
  {{- include "mcpgate.networkPolicy" (dict "root" . "suffix" "redis" "labels" "mcpgate.redisLabels" "ports" (list 6379) "from" $gatewayPods "probed" (list 6379)) }}
{{- end }}
{{- end }}
