# The conformance suite's tools, once for anybody and once behind keys and sessions.
endpoints:
  - name: open
    path: /mcp
    catalog: fixtures.yaml
    upstream: {url: "${FIXTURES_URL}"}
    auth: none

  - name: sessions
    path: /sessions/mcp
    catalog: fixtures.yaml
    upstream: {url: "${FIXTURES_URL}"}
    auth:
      identify: {path: /internal/mcp/identify, actor: {id: data.actor.id}}
    sessions: true
