apiVersion: v2
name: mcpgate
description: An MCP endpoint in front of a REST API, on its own Envoy, Envoy Gateway or Istio
type: application
version: 0.1.0
# For sidecar containers, which give the pod its order of starting and stopping.
kubeVersion: ">=1.30.0-0"
