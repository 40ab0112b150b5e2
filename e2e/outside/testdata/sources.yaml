# Five servers that other people wrote, once with every tool listed and once behind search.
endpoints:
  - name: all
    path: /mcp
    auth: &auth
      identify: {path: /user, actor: {id: login}}
    sources: &sources
      - name: gitea
        catalog: catalog.yaml
        upstream: {url: "${GITEA_URL}"}
      - name: remote
        mcp: {url: "${EVERYTHING_URL}"}
      - name: local
        mcp:
          command: ["${NODE}", "${EVERYTHING}", stdio]
          env: {GZIP_ALLOWED_DOMAINS: none.invalid} # One of its tools would download any URL.
      - name: notes
        mcp: {url: "${NOTES_URL}"}
      - name: time
        mcp:
          command: ["${TIME}", --local-timezone, UTC]

  - name: search
    path: /search/mcp
    auth: *auth
    list: search
    listed: [notes_count]
    sources: *sources
