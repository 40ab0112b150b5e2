{{- with .Values.podDisruptionBudget }}
{{- if .enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "mcpgate.metadata" (dict "root" $) }}
spec:
  maxUnavailable: {{ .maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "mcpgate.gatewayLabels" $ | nindent 6 }}
{{- end }}
{{- end }}
{{- with .Values.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "mcpgate.metadata" (dict "root" $) }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "mcpgate.name" $ }}}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    # Not the pod's, which may include Envoy's and a mesh's.
    - type: ContainerResource
      containerResource:
        container: processor
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .targetCPUPercent }}}
{{- end }}
{{- end }}
