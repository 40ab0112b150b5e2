apiVersion: v2
name: mcpgate
description: An MCP endpoint in front of a REST API, on its own Envoy, Envoy Gateway or Istio
type: application
version: 0.2.0
# The pod relies on sidecar containers to start and stop its containers in order.
kubeVersion: ">=1.30.0-0"
