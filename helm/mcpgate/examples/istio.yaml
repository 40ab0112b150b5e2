# The built-in endpoints, on Istio's ingress gateway.
mode: istio
image: {repository: registry.example.com/mcpgate, tag: 0.1.0}
hostnames: [mcp.example.com]
apiURL: http://api.platform.svc:8080
redis:
  url: redis.data.svc:6379
notary: {keysSecret: notary-keys}
istio:
  gateway: {name: public, namespace: istio-system}
