# The built-in endpoints, on their own Envoy behind a load balancer.
image: {repository: registry.example.com/mcpgate, tag: 0.1.0}
hostnames: [mcp.example.com]
apiURL: http://api.platform.svc:8080
extraEnv:
  - name: MCPGATE_FORWARD_TOKEN
    valueFrom: {secretKeyRef: {name: platform, key: forward-token}}
redis:
  bundled: {enabled: true}
notary: {keysSecret: notary-keys, issuer: example.com}
tls:
  issuerRef: {kind: ClusterIssuer, name: letsencrypt}
standalone:
  service: {type: LoadBalancer}
autoscaling: {enabled: true}
monitoring:
  podMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
