# Prometheus rules for mcpgate. A critical alert means that calls are failing now.
#
# The rules work with any job name. They recognize a gateway by mcpgate_build_info,
# and its Envoy by the same instance label, so other Envoys never trigger them.
groups:
  - name: mcpgate
    rules:
      # `up == 0` would miss a deleted pod, which has no `up` series.
      - alert: McpgateDown
        expr: |
          count by (namespace, job) (last_over_time(mcpgate_build_info[1d]))
            unless count by (namespace, job) (mcpgate_build_info)
          or absent_over_time(mcpgate_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the gateway can be scraped.
          runbook: docs/monitoring.md#mcpgatedown

      # Callers' own mistakes are left out of both sides of the ratio, so a flood
      # of bad keys can neither trigger this alert nor hide an outage.
      - alert: McpgateCallsFailing
        expr: |
          sum by (namespace, job, endpoint) (
            rate(mcpgate_tool_calls_total{outcome=~"failed|unknown"}[5m])
            or rate(mcpgate_refusals_total{reason=~"platform_api_unavailable|backpressure_shed|idempotency_unavailable|state_unavailable"}[5m])
          ) / sum by (namespace, job, endpoint) (
            rate(mcpgate_tool_calls_total{outcome!~"refused|abandoned"}[5m])
            or rate(mcpgate_refusals_total{reason=~"platform_api_unavailable|backpressure_shed|idempotency_unavailable|state_unavailable"}[5m])
          ) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.endpoint }} fail through no fault of the caller."
          runbook: docs/monitoring.md#mcpgatecallsfailing

      # A Redis that is full or short of replicas is still up, so errors count too.
      - alert: McpgateApiRejectingCalls
        expr: |
          sum by (namespace, job, endpoint) (rate(mcpgate_tool_calls_total{outcome="rejected"}[10m]))
            / sum by (namespace, job, endpoint) (rate(mcpgate_tool_calls_total{outcome=~"ok|rejected"}[10m])) > 0.95
          and sum by (namespace, job, endpoint) (increase(mcpgate_tool_calls_total{outcome="rejected"}[10m])) >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API of {{ $labels.endpoint }} rejects nearly every call. The gateway's credential may have expired.
          runbook: docs/monitoring.md#mcpgateapirejectingcalls

      - alert: McpgateRedisFailing
        expr: |
          count by (namespace, job) (mcpgate_redis_up == 0 or rate(mcpgate_redis_errors_total[2m]) > 0)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Redis is failing, so calls that need an idempotency key, a session or a quota are refused.
          runbook: docs/monitoring.md#mcpgateredisfailing

      - alert: McpgateEnvoyRefusing
        expr: |
          (
            rate(envoy_http_downstream_rq_overload_close[2m]) > 0
            or rate(envoy_listener_downstream_global_cx_overflow[2m]) > 0
            or min_over_time(envoy_overload_envoy_overload_actions_stop_accepting_connections_active[2m]) > 0
            or rate(envoy_overload_envoy_load_shed_points_http1_server_abort_dispatch_shed_load_count[2m]) > 0
            or rate(envoy_http_ext_proc_streams_failed[2m]) > 0
            or rate(envoy_http_ext_proc_message_timeouts[2m]) > 0
            or rate(mcpgate_module_failures_total[2m]) > 0
          ) and on (instance) mcpgate_build_info
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Envoy on {{ $labels.instance }} is refusing requests by itself.
          runbook: docs/monitoring.md#mcpgateenvoyrefusing

      # The tools of a source that is down may be missing from the list, so no call need fail.
      - alert: McpgateSourceDown
        expr: |
          count by (namespace, job, endpoint, source) (mcpgate_source_up == 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The MCP server {{ $labels.source }} of {{ $labels.endpoint }} is not answering.
          runbook: docs/monitoring.md#mcpgatesourcedown

      - alert: McpgateTokensFailing
        expr: |
          sum by (namespace, job, endpoint, source, result) (rate(mcpgate_source_tokens_total{result=~"failed|misconfigured"}[4m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateway cannot get tokens for the source {{ $labels.source }} of {{ $labels.endpoint }}.
          runbook: docs/monitoring.md#mcpgatetokensfailing

      - alert: McpgateToolsWithheld
        expr: |
          max by (namespace, job, endpoint, source, reason) (mcpgate_source_tools_withheld{reason!="unpinned"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tools of {{ $labels.source }} are not served at {{ $labels.endpoint }} ({{ $labels.reason }})."
          runbook: docs/monitoring.md#mcpgatetoolswithheld

      - alert: McpgateToolsUnpinned
        expr: |
          max by (namespace, job, endpoint, source) (mcpgate_source_tools_withheld{reason="unpinned"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tools of {{ $labels.source }} differ from the lock file of {{ $labels.endpoint }}, and are withheld."
          runbook: docs/monitoring.md#mcpgatetoolsunpinned

      - alert: McpgateOverrideUnmatched
        expr: |
          max by (namespace, job, endpoint) (mcpgate_overrides_unmatched) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} overrides of {{ $labels.endpoint }} match no tool."
          runbook: docs/monitoring.md#mcpgateoverrideunmatched

      # One restart of a server ends all its sessions, so this waits longer than its window.
      - alert: McpgateSourceSessionsLost
        expr: |
          sum by (namespace, job, endpoint, source) (increase(mcpgate_source_sessions_ended_total{reason="lost"}[10m])) >= 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The processes or sessions of {{ $labels.source }} at {{ $labels.endpoint }} keep dying.
          runbook: docs/monitoring.md#mcpgatesourcesessionslost

      - alert: McpgateWritesInDoubt
        expr: |
          sum by (namespace, job, endpoint) (increase(mcpgate_idempotency_outcomes_total{outcome="lost"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Writes to {{ $labels.endpoint }} got no definite response, and may have run.
          runbook: docs/monitoring.md#mcpgatewritesindoubt

      - alert: McpgateNearCapacity
        expr: |
          max by (namespace, job, endpoint) (
            avg_over_time(mcpgate_calls_in_flight[5m]) / mcpgate_calls_in_flight_limit
          ) > 0.6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica uses {{ $value | humanizePercentage }} of its in-flight limit for {{ $labels.endpoint }}, and shedding starts at 75%.
          runbook: docs/monitoring.md#mcpgatenearcapacity

      - alert: McpgateSlow
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, endpoint, le) (rate(mcpgate_gateway_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call to {{ $labels.endpoint }} in twenty spends over half a second in the gateway.
          runbook: docs/monitoring.md#mcpgateslow

      - alert: McpgateConfigNotApplied
        expr: |
          count by (namespace, job, state) (mcpgate_config_state{state="invalid"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The config on disk is not the one in service ({{ $labels.state }}).
          runbook: docs/monitoring.md#mcpgateconfignotapplied

      - alert: McpgateEndpointHeldBack
        expr: |
          count by (namespace, job, endpoint) (mcpgate_config_held_back == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Envoy lacks the path or the upstream of the endpoint {{ $labels.endpoint }}.
          runbook: docs/monitoring.md#mcpgateendpointheldback

      - alert: McpgateLogLinesLost
        expr: |
          sum by (namespace, job, kind, cause) (increase(mcpgate_log_lines_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The log is losing {{ $labels.kind }} lines ({{ $labels.cause }}).
          runbook: docs/monitoring.md#mcpgateloglineslost

      - alert: McpgateCertificateExpiring
        expr: |
          min by (namespace, job) (
            envoy_listener_ssl_certificate_expiration_unix_time_seconds and on (instance) mcpgate_build_info
          ) - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The listener's certificate has less than a week left.
          runbook: docs/monitoring.md#mcpgatecertificateexpiring

      # These checks succeed as tool calls, so McpgateCallsFailing misses them.
      - alert: McpgateNotaryCannotJudge
        expr: |
          sum by (namespace, job) (rate(mcpgate_notary_checks_total{reason=~"trace_unavailable|run_incomplete|runner_busy|notary_failed"}[15m]))
            / sum by (namespace, job) (rate(mcpgate_notary_checks_total{cached="false"}[15m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The notary could not run {{ $value | humanizePercentage }} of its checks.
          runbook: docs/monitoring.md#mcpgatenotarycannotjudge

      # The host's errors are tool results, so McpgateCallsFailing misses these three.
      - alert: McpgateHostStorageFailing
        expr: |
          sum by (namespace, job) (rate(mcpgate_host_storage_failures_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The host's database is failing, so tenants cannot publish or call their tools.
          runbook: docs/monitoring.md#mcpgatehoststoragefailing

      # A runner in a process of its own has no series while it is down, so the refused calls count too.
      - alert: McpgateHostRunnerUnavailable
        expr: |
          count by (namespace, job) (mcpgate_host_runner_up == 0 or rate(mcpgate_host_calls_shed_total{cause="runner"}[4m]) > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A runner of the host is down or has no sandbox, so tenants' code cannot run.
          runbook: docs/monitoring.md#mcpgatehostrunnerunavailable

      - alert: McpgateHostAtCapacity
        expr: |
          sum by (namespace, job) (rate(mcpgate_host_calls_shed_total{cause="capacity"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The host keeps refusing calls, because all tenants together fill a replica.
          runbook: docs/monitoring.md#mcpgatehostatcapacity

      - alert: McpgateHostBackgroundLate
        expr: |
          max by (namespace, job) (mcpgate_host_background_delay_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tenants' schedules or background runs are starting late.
          runbook: docs/monitoring.md#mcpgatehostbackgroundlate

      - alert: McpgateHostMeteringStuck
        expr: |
          max by (namespace, job) (mcpgate_host_meter_overdue_calls) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Stripe is not taking the host's meter events, so some calls are not being billed.
          runbook: docs/monitoring.md#mcpgatehostmeteringstuck
