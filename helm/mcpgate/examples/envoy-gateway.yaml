# The built-in endpoints, on a Gateway of Envoy Gateway that is behind one HTTP proxy.
mode: envoyGateway
image: {repository: registry.example.com/mcpgate, tag: 0.1.0}
hostnames: [mcp.example.com]
apiURL: http://api:8080
redis:
  urlSecret: {name: redis}
notary: {keysSecret: notary-keys}
clientAddress: {trustedHops: 1}
envoyGateway:
  gateway: {name: public, namespace: gateways}
  clientTrafficPolicy: true
