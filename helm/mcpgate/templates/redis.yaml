{{- with .Values.redis.bundled -}}
{{- if .enabled -}}
apiVersion: v1
kind: Service
{{ include "mcpgate.metadata" (dict "root" $ "suffix" "redis" "labels" (include "mcpgate.noWaypoint" $ | fromJson)) }}
spec:
  selector:
    {{- include "mcpgate.redisLabels" $ | nindent 4 }}
  ports:
    - {name: tcp-redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "mcpgate.metadata" (dict "root" $ "suffix" "redis") }}
spec:
  serviceName: {{ include "mcpgate.name" $ }}-redis
  selector:
    matchLabels:
      {{- include "mcpgate.redisLabels" $ | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mcpgate.redisLabels" $ | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: {{ quote .image }}
          command: [redis-server]
          # If Redis loses an idempotency claim, its write can run twice.
          args: [--dir, /data, --appendonly, "yes", --appendfsync, always, --maxmemory, {{ quote .maxMemory }}, --maxmemory-policy, noeviction]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 2}
          resources: {{ toJson .resources }}
          {{- include "mcpgate.restricted" 999 | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ .storage }}}}
{{- end }}
{{- end }}
