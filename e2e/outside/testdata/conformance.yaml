# The Go SDK's conformance server in its three forms, once for anybody and once behind keys and sessions.
endpoints:
  - name: stateless
    path: /stateless
    auth: none
    sources: &stateless
      - {name: suite, prefix: "", mcp: {url: "${STATELESS_URL}"}}
  - name: session
    path: /session
    auth: none
    sources: &session
      - {name: suite, prefix: "", mcp: {url: "${SESSION_URL}"}}
  - name: stdio
    path: /stdio
    auth: none
    sources: &stdio
      - {name: suite, prefix: "", mcp: {command: ["${SERVER}"]}}

  - name: keyed-stateless
    path: /keyed/stateless
    auth: &auth
      identify: {url: "${IDENTIFY_URL}", actor: {id: data.actor.id}}
    sessions: true
    sources: *stateless
  - {name: keyed-session, path: /keyed/session, auth: *auth, sessions: true, sources: *session}
  - {name: keyed-stdio, path: /keyed/stdio, auth: *auth, sessions: true, sources: *stdio}
