# docs/kubernetes.md explains these, with an example of each mode.

# Which Envoy serves the calls: standalone (one in each pod), envoyGateway or istio.
mode: standalone

# Required: the image that you built from the Dockerfile.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The names that agents connect to. Routes and cert-manager need them.
hostnames: []

# Your endpoints, as YAML here or with --set-file config=mcpgate.yaml.
# A change is reloaded in place in standalone mode, and rolls the pods in the others.
config: ""
# The text of each file that the config names, as with --set-file catalogs.shop.yaml=shop.yaml.
# A change is reloaded in place.
catalogs: {}
# A ConfigMap of more files for the same folder. In standalone mode it may hold the config, as mcpgate.yaml.
existingConfigMap: ""
# A Secret with the key files that the config names, for the same folder. A change is reloaded in place.
keysSecret: ""
# With no config, the built-in Kenwea and notary endpoints are served for this Platform API.
apiURL: ""

# For the processor: secrets that the config reads as ${NAME}, and OTEL_* variables.
extraEnv: []
extraEnvFrom: []
# For the processor and Envoy, such as the CA file of an upstream or of Redis.
extraVolumes: []
extraVolumeMounts: []

# Required: one of url, urlSecret and bundled.
redis:
  url: ""
  urlSecret: {name: "", key: url}
  # Redis replicas that must hold a claim. Null waits for one whenever one is online; 0 never waits.
  waitReplicas: null
  # One persistent server with no password, for trials.
  bundled:
    enabled: false
    image: docker.io/library/redis:7.4
    storage: 1Gi
    storageClassName: ""
    maxMemory: 200mb
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 512Mi}

# Anonymous callers are limited by address, so the gateway must see the client's address and not a proxy's.
clientAddress:
  # HTTP proxies in front that append to X-Forwarded-For.
  trustedHops: 0
  # The load balancer begins each connection with a PROXY header.
  proxyProtocol: false

tls:
  # Standalone: a kubernetes.io/tls Secret, or an issuer from which cert-manager gets one.
  secretName: ""
  issuerRef: {}
  # Standalone: the load balancer terminates TLS, so the Service may be public without it.
  offloaded: false
  # Verify client certificates against ca.crt in this Secret or ConfigMap.
  clientCA: {secretName: "", configMapName: ""}

processor:
  rateLimit: 1200/m
  maxInFlight: 1024
  maxCallerInFlight: 64
  # The memory of the Gateway's Envoy that one pod's answers and replies may count on.
  # In standalone mode it is standalone.envoy.maxHeapMiB.
  maxHeapMiB: 768
  # How long a terminating pod still accepts calls, to give load balancers time to notice.
  drainDelaySeconds: 10
  extraArgs: []
  # The key lists that may sign the record of a source's package: names of files in catalogs, or https URLs.
  trust: []
  # The size of the HOME, and of the /tmp, that sources which are commands or packages can write to.
  scratchSize: 2Gi
  # The processes of such sources count against these too.
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}

# The notary runs, in pods of its own, if an endpoint has `upstream: notary`.
notary:
  replicas: 2
  # Required if the notary runs: a Secret with keys.json, from `mcpgate notary keys create`.
  keysSecret: ""
  issuer: mcpgate
  # By default https:// and the first of hostnames.
  publicURL: ""
  # A Secret with any of .npmrc, pip.conf and .netrc. Only the signer mounts it, at /etc/mcpgate/registry.
  registrySecret: ""
  # The callers who may check private packages, by an attribute each, such as team=platform.
  loginsFor: []
  # The signer's outbound proxy. A URL with a password goes in urlSecret.
  proxy:
    url: ""
    urlSecret: {name: "", key: url}
    # Hosts to reach directly, as in NO_PROXY.
    except: []
    # Give the proxy host names. It must then refuse private addresses itself.
    resolves: false
  signer:
    extraArgs: []
    extraVolumeMounts: []
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 1Gi}
  # Sized for four jobs at once, each with up to 1 GiB of memory and 1.25 GiB of files.
  runner:
    scratchSize: 6Gi
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: "2", memory: 5Gi}

# The host runs in the processor, and its runner in a container of its own beside it.
host:
  # With no config, the host is served at /mcp. A config needs a source with `mcp: host`.
  enabled: false
  # By default https:// and the first of hostnames.
  publicURL: ""
  # open, invite or closed
  signup: open
  # The plan file, as YAML here or with --set-file host.plans=plans.yaml. A change rolls the pods.
  plans: null
  # A Secret with a postgres:// URL. Without one the host uses SQLite, which needs replicas: 1.
  databaseSecret: {name: "", key: url}
  # A Secret with the value of MCPHOST_SECRET_KEY. PostgreSQL needs it. SQLite by default makes a key on its volume.
  masterKeySecret: {name: "", key: key}
  # SQLite's volume. Its claim outlives the release.
  storage:
    size: 10Gi
    storageClassName: ""
    # Use ReadWriteOnce if the storage driver lacks this mode.
    accessMode: ReadWriteOncePod
    existingClaim: ""
  # The workers get three quarters of the memory limit.
  runner:
    extraArgs: []
    extraVolumeMounts: []
    # For the workers' files and the installed Python packages.
    scratchSize: 12Gi
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {cpu: "2", memory: 8Gi}

standalone:
  # Run the gate inside Envoy, which is faster. Both are then in the processor's container, from its image and under its
  # resources. Each gets two fifths of its memory limit, so double that. envoy.image and envoy.resources are not used.
  inProcess: false
  service:
    type: ClusterIP
    # By default 443 with TLS, and 80 without.
    port: 0
    annotations: {}
    # The policy Cluster would replace each client's address with a node's.
    externalTrafficPolicy: Local
  envoy:
    image: docker.io/envoyproxy/envoy:distroless-v1.40.2
    concurrency: 2
    # Listen on IPv6 as well.
    ipv6: false
    maxConnections: 10000
    # Keep it below the memory limit, so that Envoy sheds requests before it is killed.
    maxHeapMiB: 768
    resources:
      requests: {cpu: 250m, memory: 128Mi}
      limits: {memory: 1Gi}

envoyGateway:
  # Required: the Gateway to attach to. Its namespace is the release's by default.
  gateway: {name: "", namespace: "", sectionName: ""}
  # Where that Gateway's Envoy pods run.
  proxyNamespace: envoy-gateway-system
  # By endpoint name, for an upstream whose URL is not that of a plain HTTP Service. Sources need none.
  backendRefs: {}
  # Also write the Gateway's ClientTrafficPolicy, which applies to all its routes.
  # clientAddress and tls.clientCA need it.
  clientTrafficPolicy: false

istio:
  # Required: the Istio Gateway to attach to. Its namespace is the release's by default.
  gateway: {name: "", namespace: ""}
  # That Gateway's pods. The EnvoyFilter goes in their namespace.
  proxyNamespace: istio-system
  proxyLabels: {}  # by default istio: ingressgateway
  clusterDomain: cluster.local
  # {host, port} by endpoint name, for an upstream whose URL is not that of a plain HTTP Service. Sources need none.
  destinations: {}
  # The Gateway verifies client certificates (MUTUAL or OPTIONAL_MUTUAL), so the identities in them can be trusted.
  verifiesClientCertificates: false

replicas: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # A percentage of the processor's CPU request.
  targetCPUPercent: 70
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: true
  # Who may reach the pods' Envoy or, in the other modes, the processor and the notary.
  # By default anyone in standalone mode, and otherwise the Gateway's pods.
  from: []
  # Who may read the metrics.
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# podMonitor and rules need the Prometheus Operator. dashboard needs Grafana's dashboard sidecar.
monitoring:
  podMonitor: {enabled: false, interval: 30s, labels: {}}
  rules: {enabled: false, labels: {}}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# The identity by which a mesh knows the gateway's pods. By default the namespace's own.
serviceAccountName: ""

# These apply to the gateway's pods and the notary's.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
