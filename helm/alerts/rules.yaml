# Prometheus's own format. Without the chart, scrape every process under the job "gapless", with its command as the
# label "component". The chart puts in the release's job, and `monitoring.docsUrl` in place of "docs".
groups:
  - name: gapless-processes
    rules:
      - alert: GaplessProcessDown
        expr: up{job="gapless"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} at {{ $labels.instance }} does not answer."
          runbook_url: docs/runbooks.md#gaplessprocessdown
      - alert: GaplessNoBridge
        expr: absent(up{job="gapless", component=~"bridge|subscriber|standalone"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nothing takes MQTT.
          runbook_url: docs/runbooks.md#gaplessnobridge
      - alert: GaplessShardUnread
        expr: max by (job, shard) (gapless_shard_subscribed{job="gapless"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No bridge reads the shard {{ $labels.shard }}.
          runbook_url: docs/runbooks.md#gaplessshardunread
      - alert: GaplessNoConsumer
        expr: >-
          count by (job) (gapless_kafka_end_offset{job="gapless"})
          unless sum by (job) (gapless_consumer_partitions{job="gapless"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No consumer holds a partition, so nothing is being stored.
          runbook_url: docs/runbooks.md#gaplessnoconsumer
      - alert: GaplessAuditStopped
        expr: absent(gapless_audit_age_seconds{job="gapless"} < 900)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The audit is not running, so gaps and lag go unseen.
          runbook_url: docs/runbooks.md#gaplessauditstopped
      - alert: GaplessFaults
        expr: sum by (job, component, part) (rate(gapless_faults_total{job="gapless"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} keeps failing to use {{ $labels.part }}."
          runbook_url: docs/runbooks.md#gaplessfaults
      - alert: GaplessWebhookFailing
        expr: sum by (job) (increase(gapless_webhook_failures_total{job="gapless"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The console cannot deliver its alerts.
          runbook_url: docs/runbooks.md#gaplesswebhookfailing
      - alert: GaplessCertificateExpiring
        expr: min by (job, part) (gapless_certificate_expiry_timestamp_seconds{job="gapless"}) - time() < 14 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.part }}'s certificate has under two weeks left.
          runbook_url: docs/runbooks.md#gaplesscertificateexpiring
      - alert: GaplessReloadFailed
        expr: >-
          sum by (job, what) (increase(gapless_reload_failures_total{job="gapless"}[1h]) > 0
          or gapless_reload_failures_total{job="gapless"} > 0 unless gapless_reload_failures_total{job="gapless"} offset 1h)
        labels: {severity: warning}
        annotations:
          summary: The new {{ $labels.what }} could not be used, and the old stays in force.
          runbook_url: docs/runbooks.md#gaplessreloadfailed

  - name: gapless-pipeline
    rules:
      # The console measures this from Kafka, so it needs no live consumer.
      - alert: GaplessConsumerLag
        expr: max by (job, topic) (gapless_kafka_lag_seconds{job="gapless"}) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store is {{ $value | humanizeDuration }} behind {{ $labels.topic }}.
          runbook_url: docs/runbooks.md#gaplessconsumerlag
      # A counter appears with its first value, which increase() does not see.
      - alert: GaplessRecordsLost
        expr: >-
          sum by (job) (increase(gapless_records_lost_to_retention_total{job="gapless"}[1h]) > 0
          or gapless_records_lost_to_retention_total{job="gapless"} > 0
          unless gapless_records_lost_to_retention_total{job="gapless"} offset 1h)
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted records before they were stored.
          runbook_url: docs/runbooks.md#gaplessrecordslost
      - alert: GaplessBrokerDropping
        expr: >-
          max by (job) (increase(gapless_broker_dropped_messages_total{job="gapless"}[15m]) > 0
          or gapless_broker_dropped_messages_total{job="gapless"} > 0
          unless gapless_broker_dropped_messages_total{job="gapless"} offset 15m)
        labels: {severity: critical}
        annotations:
          summary: The broker has dropped messages that it had acknowledged.
          runbook_url: docs/runbooks.md#gaplessbrokerdropping
      - alert: GaplessQuarantining
        expr: sum by (job, reason) (rate(gapless_quarantined_total{job="gapless"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Messages keep going to quarantine as {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#gaplessquarantining

  # The audit decides these, so they agree with the console and its webhook.
  - name: gapless-audit
    rules:
      - alert: GaplessGap
        expr: sum by (job) (gapless_alerts{job="gapless", alert="gap"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Readings are missing.
          runbook_url: docs/runbooks.md#gaplessgap
      - alert: GaplessLowCompleteness
        expr: sum by (job) (gapless_alerts{job="gapless", alert="low_completeness"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Too few of a device's readings are stored.
          runbook_url: docs/runbooks.md#gaplesslowcompleteness
      - alert: GaplessMismatch
        expr: sum by (job) (gapless_alerts{job="gapless", alert="mismatch"}) > 0
        labels: {severity: critical}
        annotations:
          summary: The store has lost readings that it had confirmed to a gateway.
          runbook_url: docs/runbooks.md#gaplessmismatch
      - alert: GaplessGatewaySilent
        expr: sum by (job) (gapless_alerts{job="gapless", alert="gateway_silent"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A gateway is not being heard.
          runbook_url: docs/runbooks.md#gaplessgatewaysilent
      - alert: GaplessBacklogNotConverging
        expr: sum by (job) (gapless_alerts{job="gapless", alert="backlog_not_converging"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A backlog is not shrinking.
          runbook_url: docs/runbooks.md#gaplessbacklognotconverging
      - alert: GaplessOldestAgeRising
        expr: sum by (job) (gapless_alerts{job="gapless", alert="oldest_age_rising"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A backlog's oldest record is not moving.
          runbook_url: docs/runbooks.md#gaplessoldestagerising
      - alert: GaplessSpoolFilling
        expr: sum by (job) (gapless_alerts{job="gapless", alert="spool_filling"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A gateway's spool is filling.
          runbook_url: docs/runbooks.md#gaplessspoolfilling
      - alert: GaplessDiskFilling
        expr: sum by (job) (gapless_alerts{job="gapless", alert="disk_filling"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store's disk will be full within two weeks.
          runbook_url: docs/runbooks.md#gaplessdiskfilling
      - alert: GaplessGatewayLosing
        expr: >-
          delta((max by (job, gateway) (gapless_gateway_lost{job="gapless"} + gapless_gateway_dropped{job="gapless"}))[1h:1m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gateway }} has dropped or lost readings."
          runbook_url: docs/runbooks.md#gaplessgatewaylosing

  # With commands off there are no such metrics, and these stay quiet.
  - name: gapless-commands
    rules:
      # The console has this counter whenever commands are on, and the dispatchers share twelve partitions.
      - alert: GaplessNoDispatcher
        expr: >-
          count by (job) (gapless_commands_halted_total{job="gapless"} and on (job) gapless_kafka_end_offset{job="gapless"})
          unless sum by (job) (gapless_dispatcher_partitions{job="gapless"}) >= 12
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Some or all commands are not being sent.
          runbook_url: docs/runbooks.md#gaplessnodispatcher
      - alert: GaplessCommandsUnanswered
        expr: sum by (job, state) (increase(gapless_commands_finished_total{job="gapless", state=~"dead|unknown"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A command has ended as {{ $labels.state }}, and may or may not have run.
          runbook_url: docs/runbooks.md#gaplesscommandsunanswered
      - alert: GaplessCommandHalted
        expr: sum by (job) (increase(gapless_commands_halted_total{job="gapless"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A command that goes in stages has halted on failures.
          runbook_url: docs/runbooks.md#gaplesscommandhalted
