{{- with .Values.tls.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "mcpgate.metadata" (dict "root" $) }}
spec:
  secretName: {{ include "mcpgate.tlsSecret" $ | quote }}
  dnsNames: {{ toJson $.Values.hostnames }}
  issuerRef: {{ toJson . }}
{{- end }}
