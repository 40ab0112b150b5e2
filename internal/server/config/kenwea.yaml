# What mcpgate serves when it is given no config.
endpoints:
  - name: kenwea
    path: /mcp/v1
    catalog: builtin:kenwea
    upstream:
      url: ${MCPGATE_API_URL}
    auth:
      identify:
        path: /internal/mcp/identify
        actor:
          id: data.actor.id
          type: data.actor.type
          operatorId: data.actor.operatorId
          agentId: data.actor.agentId
        policy:
          canBid: data.policy.canBid
          canPublish: data.policy.canPublish
          allowDynamicPricing: data.policy.allowDynamicPricing
    sessions: true
    origins: &origins [kenwea.com, www.kenwea.com, mcp.kenwea.com]
    dialect: kenwea

  - name: notary
    path: /notary/v1
    catalog: builtin:notary
    upstream: notary
    auth: {sameAs: kenwea} # A key is optional. A caller who sends one gets a separate quota.
    origins: *origins
