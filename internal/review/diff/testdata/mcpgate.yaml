endpoints:
  - name: first
    path: /first
    catalog: builtin:notary
    upstream: {url: "https://first.example.com"}
    auth: {identify: {path: /me, actor: {id: id}}}
  - name: shop
    path: /mcp
    catalog: shop.yaml
    upstream:
      url: https://api.example.com/hunter2
      caFile: absent.pem
      headers: {X-Token: hunter2, X-Other: "${UNSET_TOKEN}"}
    auth:
      identify:
        path: /me
        actor: {id: user.id}
        policy: {staff: {at: groups, has: staff}}
    origins: [app.example.com]
    limits: {rate: 60/m}
