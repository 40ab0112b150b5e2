apiVersion: v1
kind: ConfigMap
{{ include "mcpgate.metadata" (dict "root" .) }}
data:
  {{- include "mcpgate.files" . | fromJson | toYaml | nindent 2 }}
{{- /* A block of text that ends the document must keep its last line break. */}}
immutable: false
