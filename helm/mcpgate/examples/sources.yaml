# A REST API, an MCP server and a command behind one URL. It suits any mode.
# Add the API's catalog with --set-file catalogs.hr.yaml=hr.yaml.
# The image is built on mcpgate's, and has the command's program: see docs/kubernetes.md.
image: {repository: registry.example.com/mcpgate-tools, tag: 0.1.0}
config:
  endpoints:
    - name: corp
      path: /mcp
      auth:
        identify: {source: hr, path: /me, actor: {id: id}}
      sources:
        - name: hr
          catalog: hr.yaml
          upstream: {url: "http://hr.people.svc:8080"}
        - name: wiki
          mcp:
            url: https://wiki.example.com/mcp
            headers: {Authorization: "Bearer ${WIKI_TOKEN}"}
        - name: time
          mcp: {command: [mcp-server-time], shared: true}
extraEnv:
  - name: WIKI_TOKEN
    valueFrom: {secretKeyRef: {name: wiki, key: token}}
redis:
  urlSecret: {name: redis}
processor:
  resources:
    limits: {memory: 2Gi}
