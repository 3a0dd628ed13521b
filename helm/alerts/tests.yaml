# promtool test rules helm/alerts/tests.yaml
# Each case is well for ten minutes, faulty for thirty, then well again. It asks for every alert that fires, so one
# that fires when it should not fails it too.
rule_files: [rules.yaml]
tests:
  - name: the only bridge and the console are gone
    interval: 1m
    input_series:
      - {series: 'up{job="gapless", component="bridge", instance="a"}', values: 1x9 0x29 1x90}
      - {series: 'up{job="gapless", component="consumer", instance="b"}', values: 1x130}
      - {series: 'gapless_audit_age_seconds{job="gapless"}', values: 5x9 stale _x29 5x90}
    promql_expr_test:
      - &quiet_before {eval_time: 9m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessProcessDown"}'}
          - {value: 1, labels: '{alertname="GaplessNoBridge"}'}
          - {value: 1, labels: '{alertname="GaplessAuditStopped"}'}
      - &quiet_after {eval_time: 120m, expr: *firing, exp_samples: []}

  - name: every consumer is dead, and the lag still alerts
    interval: 1m
    input_series:
      - &bridge {series: 'up{job="gapless", component="bridge"}', values: 1x130}
      - &audit {series: 'gapless_audit_age_seconds{job="gapless"}', values: 5x130}
      - {series: 'gapless_consumer_partitions{job="gapless"}', values: 12x9 stale _x29 12x90}
      - {series: 'gapless_kafka_end_offset{job="gapless", topic="t", partition="0"}', values: 0+600x130}
      - {series: 'gapless_kafka_lag_seconds{job="gapless", topic="t", partition="0"}', values: 30x9 60+60x29 30x90}
    alert_rule_test:
      - eval_time: 39m
        alertname: GaplessConsumerLag
        exp_alerts:
          - exp_labels: {job: gapless, topic: t, severity: warning}
            exp_annotations: {summary: The store is 30m 0s behind t., runbook_url: "docs/runbooks.md#gaplessconsumerlag"}
    promql_expr_test:
      - *quiet_before
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessNoConsumer"}'}
          - {value: 1, labels: '{alertname="GaplessConsumerLag"}'}
      - *quiet_after

  - name: the audit is stuck, and one of two shards has no reader
    interval: 1m
    input_series:
      - *bridge
      - {series: 'gapless_audit_age_seconds{job="gapless"}', values: 5x9 60+60x29 5x90}
      - {series: 'gapless_shard_subscribed{job="gapless", instance="a", shard="north"}', values: 1x130}
      - {series: 'gapless_shard_subscribed{job="gapless", instance="a", shard="south"}', values: 0x130}
      - {series: 'gapless_shard_subscribed{job="gapless", instance="b", shard="south"}', values: 1x9 stale _x29 1x90}
    promql_expr_test:
      - *quiet_before
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessAuditStopped"}'}
          - {value: 1, labels: '{alertname="GaplessShardUnread"}'}
      - *quiet_after

  - name: counters rise
    interval: 1m
    input_series:
      - *bridge
      - *audit
      - {series: 'gapless_faults_total{job="gapless", part="kafka"}', values: &rising 0x9 1+1x29 30x90}
      - {series: 'gapless_webhook_failures_total{job="gapless"}', values: *rising}
      - {series: 'gapless_quarantined_total{job="gapless", reason="malformed"}', values: *rising}
      - {series: 'gapless_records_lost_to_retention_total{job="gapless"}', values: *rising}
      - {series: 'gapless_broker_dropped_messages_total{job="gapless"}', values: *rising}
      - {series: 'gapless_gateway_lost{job="gapless", gateway="north"}', values: *rising}
      - {series: 'gapless_gateway_dropped{job="gapless", gateway="north"}', values: 7x130}
      - {series: 'gapless_gateway_lost{job="gapless", gateway="south"}', values: 7x130}
      - {series: 'gapless_gateway_dropped{job="gapless", gateway="south"}', values: *rising}
    promql_expr_test:
      - *quiet_before
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessFaults"}'}
          - {value: 1, labels: '{alertname="GaplessWebhookFailing"}'}
          - {value: 1, labels: '{alertname="GaplessQuarantining"}'}
          - {value: 1, labels: '{alertname="GaplessRecordsLost"}'}
          - {value: 1, labels: '{alertname="GaplessBrokerDropping"}'}
          - {value: 2, labels: '{alertname="GaplessGatewayLosing"}'}
      - *quiet_after

  - name: a loss is a counter's first and only value
    interval: 1m
    input_series:
      - *bridge
      - *audit
      - {series: 'gapless_records_lost_to_retention_total{job="gapless"}', values: &once _x35 500x95}
      - {series: 'gapless_broker_dropped_messages_total{job="gapless"}', values: *once}
    promql_expr_test:
      - *quiet_before
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessRecordsLost"}'}
          - {value: 1, labels: '{alertname="GaplessBrokerDropping"}'}
      - *quiet_after

  - name: a certificate is ending, and its first replacement cannot be read
    interval: 1m
    input_series:
      - *bridge
      - *audit
      - {series: 'gapless_certificate_expiry_timestamp_seconds{job="gapless", part="listener"}', values: 1210800x39 9e7x90}
      - {series: 'gapless_reload_failures_total{job="gapless", what="certificate"}', values: _x35 1x95}
    promql_expr_test:
      - *quiet_before
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessCertificateExpiring"}'}
          - {value: 1, labels: '{alertname="GaplessReloadFailed"}'}
      - *quiet_after

  - name: the audit raises its own
    interval: 1m
    input_series:
      - *bridge
      - *audit
      - {series: 'gapless_alerts{job="gapless", alert="gap"}', values: &raised 0x9 1x29 0x90}
      - {series: 'gapless_alerts{job="gapless", alert="low_completeness"}', values: *raised}
      - {series: 'gapless_alerts{job="gapless", alert="mismatch"}', values: *raised}
      - {series: 'gapless_alerts{job="gapless", alert="gateway_silent"}', values: *raised}
      - {series: 'gapless_alerts{job="gapless", alert="backlog_not_converging"}', values: *raised}
      - {series: 'gapless_alerts{job="gapless", alert="oldest_age_rising"}', values: *raised}
      - {series: 'gapless_alerts{job="gapless", alert="spool_filling"}', values: *raised}
      - {series: 'gapless_alerts{job="gapless", alert="disk_filling"}', values: *raised}
    promql_expr_test:
      - *quiet_before
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessGap"}'}
          - {value: 1, labels: '{alertname="GaplessLowCompleteness"}'}
          - {value: 1, labels: '{alertname="GaplessMismatch"}'}
          - {value: 1, labels: '{alertname="GaplessGatewaySilent"}'}
          - {value: 1, labels: '{alertname="GaplessBacklogNotConverging"}'}
          - {value: 1, labels: '{alertname="GaplessOldestAgeRising"}'}
          - {value: 1, labels: '{alertname="GaplessSpoolFilling"}'}
          - {value: 1, labels: '{alertname="GaplessDiskFilling"}'}
      - *quiet_after

  - name: the dispatchers are gone, and commands go wrong
    interval: 1m
    input_series:
      - *bridge
      - *audit
      - {series: 'gapless_consumer_partitions{job="gapless"}', values: 12x130}
      - {series: 'gapless_kafka_end_offset{job="gapless"}', values: 1x130}
      - {series: 'gapless_dispatcher_partitions{job="gapless"}', values: 12x9 stale _x29 12x90}
      - {series: 'gapless_commands_halted_total{job="gapless"}', values: *rising}
      - {series: 'gapless_commands_finished_total{job="gapless", state="executed"}', values: 0+1x130}
      - {series: 'gapless_commands_finished_total{job="gapless", state="dead"}', values: *rising}
      - {series: 'gapless_commands_finished_total{job="gapless", state="unknown"}', values: *rising}
    promql_expr_test:
      - *quiet_before
      - eval_time: 39m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="GaplessNoDispatcher"}'}
          - {value: 2, labels: '{alertname="GaplessCommandsUnanswered"}'}
          - {value: 1, labels: '{alertname="GaplessCommandHalted"}'}
      - *quiet_after
