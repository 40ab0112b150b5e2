# For `promtool test rules`.
#
# Each case reads the whole of ALERTS, so it also shows that no other alert fires.
rule_files: [../../../helm/mcpgate/files/alerts.yaml]

tests:
  - name: a healthy gateway with careless callers, beside a broken Envoy that is not ours
    interval: 1m
    input_series:
      - &replica {series: 'mcpgate_build_info{job="gw",instance="a"}', values: 1x60}
      - &served {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="ok"}', values: 0+90x60}
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="failed"}', values: 0+4x60}
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="rejected"}', values: 0+20x60}
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="abandoned"}', values: 0+20x60}
      - &flood {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="refused"}', values: 0+9000x60}
      - {series: 'mcpgate_refusals_total{job="gw",endpoint="shop",reason="unauthorized"}', values: 0+9000x60}
      - {series: 'mcpgate_refusals_total{job="gw",endpoint="shop",reason="backpressure_shed"}', values: 0x60}
      - {series: 'mcpgate_idempotency_outcomes_total{job="gw",endpoint="shop",outcome="done"}', values: 0+9x60}
      - {series: 'mcpgate_idempotency_outcomes_total{job="gw",endpoint="shop",outcome="lost"}', values: 3x60}
      - {series: 'mcpgate_redis_up{job="gw"}', values: 1x60}
      - {series: 'mcpgate_redis_errors_total{job="gw",operation="claim"}', values: 7x60}
      - {series: 'mcpgate_calls_in_flight{job="gw",endpoint="shop"}', values: 500x60}
      - &places {series: 'mcpgate_calls_in_flight_limit{job="gw",endpoint="shop"}', values: 1000x60}
      - {series: 'mcpgate_gateway_duration_seconds_bucket{job="gw",endpoint="shop",le="0.5"}', values: 0+97x60}
      - &within1s {series: 'mcpgate_gateway_duration_seconds_bucket{job="gw",endpoint="shop",le="1"}', values: 0+100x60}
      - &timed {series: 'mcpgate_gateway_duration_seconds_bucket{job="gw",endpoint="shop",le="+Inf"}', values: 0+100x60}
      - {series: 'mcpgate_config_state{job="gw",state="applied"}', values: 1x60}
      - {series: 'mcpgate_config_state{job="gw",state="invalid"}', values: 0x60}
      - {series: 'mcpgate_source_up{job="gw",endpoint="shop",source="wiki"}', values: 1x60}
      - {series: 'mcpgate_source_tools_withheld{job="gw",endpoint="shop",source="wiki",reason="invalid"}', values: 0x60}
      - {series: 'mcpgate_source_sessions_ended_total{job="gw",endpoint="shop",source="wiki",reason="idle"}', values: 0+9x60}
      - {series: 'mcpgate_source_sessions_ended_total{job="gw",endpoint="shop",source="wiki",reason="lost"}', values: 4x30 5x30}
      - &judged {series: 'mcpgate_notary_checks_total{job="gw",reason="ran_ok",cached="false"}', values: 0+6x60}
      - {series: 'mcpgate_notary_checks_total{job="gw",reason="fetch_failed",cached="false"}', values: 0+6x60}
      - {series: 'mcpgate_notary_checks_total{job="gw",reason="runner_busy",cached="false"}', values: 0+1x60}
      - {series: 'mcpgate_host_storage_failures_total{job="gw"}', values: 4x60}
      - {series: 'mcpgate_host_runner_up{job="gw"}', values: 1x60}
      - {series: 'mcpgate_host_calls_shed_total{job="gw",cause="runner"}', values: 0x60}
      - {series: 'mcpgate_host_calls_shed_total{job="gw",cause="capacity"}', values: 0x60}
      - {series: 'envoy_http_ext_proc_streams_failed{job="gw",instance="a"}', values: 2x60}
      - {series: 'envoy_listener_ssl_certificate_expiration_unix_time_seconds{job="gw",instance="a"}', values: 700000x60}
      - {series: 'envoy_http_ext_proc_streams_failed{job="mesh",instance="z"}', values: 0+9x60}
      - {series: 'envoy_listener_ssl_certificate_expiration_unix_time_seconds{job="mesh",instance="z"}', values: 9x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[1h])', eval_time: 1h, exp_samples: []}

  - name: blips on a quiet gateway, and a replica that is replaced
    interval: 1m
    input_series:
      - {series: 'mcpgate_build_info{job="gw",instance="a"}', values: 1x10 stale}
      - {series: 'mcpgate_build_info{job="gw",instance="b"}', values: _x12 1x48}
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="ok"}', values: 5x60}
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="failed"}', values: 1x20 2x40}
      - {series: 'mcpgate_redis_up{job="gw"}', values: 1x20 0 1x40}
      - {series: 'mcpgate_redis_errors_total{job="gw",operation="ping"}', values: 0x20 1x40}
      - {series: 'mcpgate_config_state{job="gw",state="invalid"}', values: 0x20 1x3 0x40}
      - {series: 'mcpgate_notary_checks_total{job="gw",reason="runner_busy",cached="false"}', values: 0x20 1x40}
      - {series: 'mcpgate_source_up{job="gw",endpoint="shop",source="wiki"}', values: 1x20 0x2 1x40}
      - {series: 'mcpgate_source_tools_withheld{job="gw",endpoint="shop",source="wiki",reason="collision"}', values: 0x20 2x5 0x40}
      - {series: 'mcpgate_source_sessions_ended_total{job="gw",endpoint="shop",source="wiki",reason="lost"}', values: 0x20 200x40}
      - {series: 'envoy_http_ext_proc_streams_failed{job="gw",instance="b"}', values: 0x20 5x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: every replica of one gateway is gone
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_build_info{namespace="shop",job="gone",instance="b"}', values: 1x10 stale}
    promql_expr_test:
      - expr: &firing sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{alertname="McpgateDown",namespace="shop",job="gone"}', value: 1}]

  - name: no gateway was ever scraped
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="McpgateDown"}', value: 1}]}

  - name: calls fail in each way, none enough alone, under a flood of bad keys
    interval: 1m
    input_series:
      - *replica
      - *served
      - *flood
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="failed"}', values: 0+3x60}
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="unknown"}', values: 0+3x60}
      - {series: 'mcpgate_refusals_total{job="gw",endpoint="shop",reason="platform_api_unavailable"}', values: 0+1x60}
      - {series: 'mcpgate_refusals_total{job="gw",endpoint="shop",reason="backpressure_shed"}', values: 0+1x60}
      - {series: 'mcpgate_refusals_total{job="gw",endpoint="shop",reason="idempotency_unavailable"}', values: 0+1x60}
      - {series: 'mcpgate_refusals_total{job="gw",endpoint="shop",reason="state_unavailable"}', values: 0+1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="McpgateCallsFailing",job="gw",endpoint="shop"}', value: 1}]}
    alert_rule_test:
      - alertname: McpgateCallsFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: gw, endpoint: shop}
            exp_annotations:
              summary: 10% of the calls to shop fail through no fault of the caller.
              runbook: docs/monitoring.md#mcpgatecallsfailing

  - name: the API rejects every call, as some do when the gateway's credential has expired
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_tool_calls_total{job="gw",endpoint="shop",outcome="rejected"}', values: 0+5x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="McpgateApiRejectingCalls",job="gw",endpoint="shop"}', value: 1}]}

  - name: identify is down from the start, so no call was ever forwarded
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_refusals_total{job="gw",endpoint="shop",reason="platform_api_unavailable"}', values: 0+5x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="McpgateCallsFailing",job="gw",endpoint="shop"}', value: 1}]}

  - name: one Redis is away, and another is full
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_redis_up{job="away"}', values: 0x60}
      - {series: 'mcpgate_redis_up{job="full"}', values: 1x60}
      - {series: 'mcpgate_redis_errors_total{job="full",operation="claim"}', values: 0+2x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="McpgateRedisFailing",job="away"}', value: 1}
          - {labels: '{alertname="McpgateRedisFailing",job="full"}', value: 1}

  - name: four Envoys, each with a fault of its own
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_build_info{job="gw",instance="b"}', values: 1x60}
      - {series: 'mcpgate_build_info{job="gw",instance="c"}', values: 1x60}
      - {series: 'mcpgate_build_info{job="gw",instance="d"}', values: 1x60}
      - {series: 'mcpgate_build_info{job="gw",instance="e"}', values: 1x60}
      - {series: 'mcpgate_build_info{job="gw",instance="f"}', values: 1x60}
      - {series: 'envoy_overload_envoy_overload_actions_stop_accepting_connections_active{instance="e"}', values: 1x60}
      - {series: 'envoy_overload_envoy_load_shed_points_http1_server_abort_dispatch_shed_load_count{instance="f"}', values: 0+1x60}
      - {series: 'envoy_http_downstream_rq_overload_close{instance="a"}', values: 0+1x60}
      - {series: 'envoy_listener_downstream_global_cx_overflow{instance="b"}', values: 0+1x60}
      - {series: 'envoy_http_ext_proc_streams_failed{instance="c"}', values: 0+1x60}
      - {series: 'envoy_http_ext_proc_streams_failed{instance="d"}', values: 0x60}
      - {series: 'envoy_http_ext_proc_message_timeouts{instance="d"}', values: 0+1x60}
      - {series: 'mcpgate_build_info{job="gw",instance="g"}', values: 1x60}
      - {series: 'mcpgate_module_failures_total{instance="g"}', values: 0+1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="McpgateEnvoyRefusing",instance="a"}', value: 1}
          - {labels: '{alertname="McpgateEnvoyRefusing",instance="b"}', value: 1}
          - {labels: '{alertname="McpgateEnvoyRefusing",instance="c"}', value: 1}
          - {labels: '{alertname="McpgateEnvoyRefusing",instance="d"}', value: 1}
          - {labels: '{alertname="McpgateEnvoyRefusing",instance="e"}', value: 1}
          - {labels: '{alertname="McpgateEnvoyRefusing",instance="f"}', value: 1}
          - {labels: '{alertname="McpgateEnvoyRefusing",instance="g"}', value: 1}

  - name: a single write is lost
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_idempotency_outcomes_total{job="gw",endpoint="shop",outcome="lost"}', values: 0x9 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="McpgateWritesInDoubt",job="gw",endpoint="shop"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: calls pile up
    interval: 1m
    input_series:
      - *replica
      - *places
      - {series: 'mcpgate_calls_in_flight{job="gw",endpoint="shop"}', values: 700x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="McpgateNearCapacity",job="gw",endpoint="shop"}', value: 1}]}

  - name: one call in ten is slow
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_gateway_duration_seconds_bucket{job="gw",endpoint="shop",le="0.5"}', values: 0+90x60}
      - *within1s
      - *timed
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="McpgateSlow",job="gw",endpoint="shop"}', value: 1}]}

  - name: a changed config is not taken
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_config_state{job="gw",instance="a",state="invalid"}', values: 1x60}
      - {series: 'mcpgate_config_state{job="gw",instance="b",state="needs_restart"}', values: 1x60}
      - {series: 'mcpgate_config_held_back{job="gw",instance="b",endpoint="added"}', values: 1x60}
      - {series: 'mcpgate_config_held_back{job="gw",instance="b",endpoint="shop"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="McpgateConfigNotApplied",job="gw",state="invalid"}', value: 1}
          - {labels: '{alertname="McpgateEndpointHeldBack",job="gw",endpoint="added"}', value: 1}

  - name: the log's disk filled up ten minutes ago, and its reader stalled long before
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_log_lines_lost_total{job="gw",kind="audit",cause="write_failed"}', values: 0x20 1x40}
      - {series: 'mcpgate_log_lines_lost_total{job="gw",kind="other",cause="queue_full"}', values: 0 9x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="McpgateLogLinesLost",job="gw",kind="audit",cause="write_failed"}', value: 1}]}

  - name: one replica cannot reach one MCP server
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_source_up{job="gw",endpoint="shop",source="wiki",instance="a"}', values: 0x60}
      - {series: 'mcpgate_source_up{job="gw",endpoint="shop",source="wiki",instance="b"}', values: 1x60}
      - {series: 'mcpgate_source_up{job="gw",endpoint="shop",source="time",instance="a"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="McpgateSourceDown",job="gw",endpoint="shop",source="wiki"}', value: 1}]}

  - name: one source has a wrong client secret, and another only callers whose exchange is refused
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_source_tokens_total{job="gw",endpoint="shop",source="hr",result="misconfigured"}', values: 0+5x60}
      - {series: 'mcpgate_source_tokens_total{job="gw",endpoint="shop",source="wiki",result="refused"}', values: 0+5x60}
      - {series: 'mcpgate_source_tokens_total{job="gw",endpoint="shop",source="wiki",result="failed"}', values: 0 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="McpgateTokensFailing",job="gw",endpoint="shop",source="hr",result="misconfigured"}', value: 1}]}

  - name: an MCP server lists a name that another source has
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_source_tools_withheld{job="gw",endpoint="shop",source="wiki",reason="collision"}', values: 1x60}
      - {series: 'mcpgate_source_tools_withheld{job="gw",endpoint="shop",source="wiki",reason="invalid"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="McpgateToolsWithheld",job="gw",endpoint="shop",source="wiki",reason="collision"}', value: 1}]}

  - name: an MCP server changes a pinned tool
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_source_tools_withheld{job="gw",endpoint="shop",source="wiki",reason="unpinned"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: &unpinned [{labels: '{alertname="McpgateToolsUnpinned",job="gw",endpoint="shop",source="wiki"}', value: 1}]}
      - {expr: *firing, eval_time: 20m, exp_samples: *unpinned}

  - name: an MCP server has renamed a tool that an override names
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_overrides_unmatched{job="gw",endpoint="shop"}', values: 1x60}
      - {series: 'mcpgate_overrides_unmatched{job="gw",endpoint="other"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="McpgateOverrideUnmatched",job="gw",endpoint="shop"}', value: 1}]}

  - name: a command dies every minute
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_source_sessions_ended_total{job="gw",endpoint="shop",source="wiki",reason="lost"}', values: 0+1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="McpgateSourceSessionsLost",job="gw",endpoint="shop",source="wiki"}', value: 1}]}

  - name: the certificate has a day left
    interval: 1m
    input_series:
      - *replica
      - {series: 'envoy_listener_ssl_certificate_expiration_unix_time_seconds{job="gw",instance="a"}', values: 86400x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="McpgateCertificateExpiring",job="gw"}', value: 1}]}

  - name: the notary has no sandbox, and answers mostly from its cache
    interval: 1m
    input_series:
      - *replica
      - *judged
      - {series: 'mcpgate_notary_checks_total{job="gw",reason="ran_ok",cached="true"}', values: 0+500x60}
      - {series: 'mcpgate_notary_checks_total{job="gw",reason="trace_unavailable",cached="false"}', values: 0+4x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 17m, exp_samples: [{labels: '{alertname="McpgateNotaryCannotJudge",job="gw"}', value: 1}]}

  - name: the host's disk is full
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_host_storage_failures_total{job="gw"}', values: 0+9x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="McpgateHostStorageFailing",job="gw"}', value: 1}]}

  - name: a node has no sandbox for the host's runner
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_host_runner_up{job="gw"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="McpgateHostRunnerUnavailable",job="gw"}', value: 1}]}

  - name: the host's runner is gone
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_host_calls_shed_total{job="gw",cause="runner"}', values: 0+1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="McpgateHostRunnerUnavailable",job="gw"}', value: 1}]}

  - name: tenants fill the host
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_host_calls_shed_total{job="gw",cause="capacity"}', values: 0+5x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="McpgateHostAtCapacity",job="gw"}', value: 1}]}

  - name: the host's jobs wait ever longer
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_host_background_delay_seconds{job="gw",of="job"}', values: 0+60x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="McpgateHostBackgroundLate",job="gw"}', value: 1}]}

  - name: Stripe refuses a meter event
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_host_meter_overdue_calls{job="gw"}', values: 40x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 17m, exp_samples: [{labels: '{alertname="McpgateHostMeteringStuck",job="gw"}', value: 1}]}

  - name: the host has one bad minute
    interval: 1m
    input_series:
      - *replica
      - {series: 'mcpgate_host_storage_failures_total{job="gw"}', values: 4x30 5x30}
      - {series: 'mcpgate_host_runner_up{job="gw"}', values: 1x30 0 1x29}
      - {series: 'mcpgate_host_calls_shed_total{job="gw",cause="runner"}', values: 0x30 3x30}
      - {series: 'mcpgate_host_calls_shed_total{job="gw",cause="capacity"}', values: 0x30 50x30}
      - {series: 'mcpgate_host_background_delay_seconds{job="gw",of="firing"}', values: 0x30 150 0x29}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}
