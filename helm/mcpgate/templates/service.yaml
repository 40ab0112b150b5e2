{{- $standalone := eq .Values.mode "standalone" -}}
{{- $service := .Values.standalone.service -}}
apiVersion: v1
kind: Service
{{ include "mcpgate.metadata" (dict "root" . "labels" ($standalone | ternary dict (include "mcpgate.noWaypoint" . | fromJson))) }}
  {{- if and $standalone $service.annotations }}
  annotations: {{ toJson $service.annotations }}
  {{- end }}
spec:
  selector:
    {{- include "mcpgate.gatewayLabels" . | nindent 4 }}
  {{- if $standalone }}
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- end }}
  ports:
    - {name: mcp, port: {{ include "mcpgate.servicePort" . }}, targetPort: 8083}
  {{- else }}
  ports:
    - {name: grpc, port: 9002, appProtocol: grpc}
    {{- if .Values.host.enabled }}
    - {name: http-pages, port: 9004, appProtocol: http}
    {{- end }}
  {{- end }}
