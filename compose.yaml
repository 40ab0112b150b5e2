# `docker compose up --build` serves the demo at http://localhost:8083/mcp/v1, and prints its keys.
# For your own API, put `--config /etc/mcpgate/mcpgate.yaml` in place of `--demo`, and mount its folder.
# A source that is a command runs in this container: docs/kubernetes.md#commands says how to add its program.
name: mcpgate

services:
  mcpgate:
    build: .
    command: [run, --demo, --redis, "redis:6379"]
    ports: ["127.0.0.1:8083:8083"]
    volumes:
      - notary:/var/lib/mcpgate
      # - ./config:/etc/mcpgate:ro
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/readyz').then(r => process.exit(r.ok ? 0 : 1))"]
      interval: 10s
    init: true
    restart: unless-stopped
    # This is an upper bound. The gateway stops as soon as its calls have finished.
    stop_grace_period: 11m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 6g

  redis:
    image: docker.io/library/redis:7.4
    # If Redis loses an idempotency claim, its write can run twice.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory, 200mb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
    restart: unless-stopped

volumes:
  notary:
  redis:
