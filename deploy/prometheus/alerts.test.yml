# promtool test rules alerts.test.yml. Each alert has a case that fires, then a near miss that does not.
rule_files: [alerts.yml]
evaluation_interval: 10s
tests:
  - interval: 10s
    input_series:
      - series: 'up{job="gapless", exchange="main", role="gateway"}'
        values: 1 0x60
    alert_rule_test:
      - alertname: GaplessRoleDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: gateway, severity: critical}
            exp_annotations: {summary: "The gateway does not answer"}
  - interval: 10s
    input_series:
      - series: 'up{job="gapless", exchange="main", role="gateway"}'
        values: 1 0 0 1x60
    alert_rule_test:
      - {alertname: GaplessRoleDown, eval_time: 20s, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_ready{job="gapless", exchange="main", role="gateway"}'
        values: 1 0x60
    alert_rule_test:
      - alertname: GaplessRoleNotReady
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: gateway, severity: critical}
            exp_annotations: {summary: "The gateway runs but cannot do its job"}
  - interval: 10s
    input_series:
      - series: 'gapless_ready{job="gapless", exchange="main", role="gateway"}'
        values: 0 0 0 1x60
    alert_rule_test:
      - {alertname: GaplessRoleNotReady, eval_time: 20s, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_stream_lag_reports{job="gapless", exchange="main", role="feed"}'
        values: 0 5+5x60
      - series: 'gapless_sequence{job="gapless", exchange="main", role="feed"}'
        values: 100x60
    alert_rule_test:
      - alertname: GaplessGapNotHealing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: feed, severity: critical}
            exp_annotations: {summary: "The feed is stuck behind a hole in the report stream"}
  - interval: 10s
    input_series:
      - series: 'gapless_stream_lag_reports{job="gapless", exchange="main", role="feed"}'
        values: 5x60
      - series: 'gapless_sequence{job="gapless", exchange="main", role="feed"}'
        values: 100+50x60
    alert_rule_test:
      - {alertname: GaplessGapNotHealing, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_sequence{job="gapless", exchange="main", role="engine"}'
        values: 0+1000x60
      - series: 'gapless_sequence{job="gapless", exchange="main", role="accounts"}'
        values: 0+500x60
    alert_rule_test:
      - alertname: GaplessConsumerLag
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: accounts, severity: warning}
            exp_annotations: {summary: "The accounts is more than 15 s behind the engine"}
  - interval: 10s
    input_series:
      - series: 'gapless_sequence{job="gapless", exchange="main", role="engine"}'
        values: 0+1000x60
      - series: 'gapless_sequence{job="gapless", exchange="main", role="accounts"}'
        values: 0 0+1000x60
    alert_rule_test:
      - {alertname: GaplessConsumerLag, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_snapshot_resyncs_total{job="gapless", exchange="main", role="gateway"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: GaplessSnapshotResyncs
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: gateway, severity: warning}
            exp_annotations: {summary: "Logins get snapshots older than the update buffer"}
  - interval: 10s
    input_series:
      - series: 'gapless_snapshot_resyncs_total{job="gapless", exchange="main", role="gateway"}'
        values: 0 1x60
    alert_rule_test:
      - {alertname: GaplessSnapshotResyncs, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_journal_commit_seconds_bucket{job="gapless", exchange="main", role="engine", le="0.016384"}'
        values: 0+90x60
      - series: 'gapless_journal_commit_seconds_bucket{job="gapless", exchange="main", role="engine", le="0.065536"}'
        values: 0+100x60
      - series: 'gapless_journal_commit_seconds_bucket{job="gapless", exchange="main", role="engine", le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - alertname: GaplessJournalSyncSlow
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: engine, severity: warning}
            exp_annotations: {summary: "One commit in a hundred takes more than 20 ms"}
  - interval: 10s
    input_series:
      - series: 'gapless_journal_commit_seconds_bucket{job="gapless", exchange="main", role="engine", le="0.016384"}'
        values: 0+100x60
      - series: 'gapless_journal_commit_seconds_bucket{job="gapless", exchange="main", role="engine", le="0.065536"}'
        values: 0+100x60
      - series: 'gapless_journal_commit_seconds_bucket{job="gapless", exchange="main", role="engine", le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - {alertname: GaplessJournalSyncSlow, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_disk_free_bytes{job="gapless", exchange="main", role="archiver"}'
        values: 90x60
      - series: 'gapless_disk_size_bytes{job="gapless", exchange="main", role="archiver"}'
        values: 1000x60
    alert_rule_test:
      - alertname: GaplessDiskLow
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: archiver, severity: warning}
            exp_annotations: {summary: "Less than a tenth of the journal's disk is free"}
  - interval: 10s
    input_series:
      - series: 'gapless_disk_free_bytes{job="gapless", exchange="main", role="archiver"}'
        values: 110x60
      - series: 'gapless_disk_size_bytes{job="gapless", exchange="main", role="archiver"}'
        values: 1000x60
    alert_rule_test:
      - {alertname: GaplessDiskLow, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_disk_free_bytes{job="gapless", exchange="main", role="archiver"}'
        values: 100000-200x60
    alert_rule_test:
      - alertname: GaplessDiskFilling
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: archiver, severity: critical}
            exp_annotations: {summary: "The journal's disk will be full within four hours"}
  - interval: 10s
    input_series:
      - series: 'gapless_disk_free_bytes{job="gapless", exchange="main", role="archiver"}'
        values: 100000-20x60
    alert_rule_test:
      - {alertname: GaplessDiskFilling, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_disconnects_total{job="gapless", exchange="main", role="gateway", reason="slow"}'
        values: 0x20 1x40
      - series: 'gapless_disconnects_total{job="gapless", exchange="main", role="gateway", reason="idle"}'
        values: 0x60
    alert_rule_test:
      - alertname: GaplessSlowClients
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: gateway, severity: warning, reason: slow}
            exp_annotations: {summary: "Clients were cut off for not reading"}
  - interval: 10s
    input_series:
      - series: 'gapless_disconnects_total{job="gapless", exchange="main", role="gateway", reason="slow"}'
        values: 0x60
      - series: 'gapless_disconnects_total{job="gapless", exchange="main", role="gateway", reason="idle"}'
        values: 0+1x60
    alert_rule_test:
      - {alertname: GaplessSlowClients, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_stream_socket_drops_total{job="gapless", exchange="main", role="feed"}'
        values: 0+10x60
    alert_rule_test:
      - alertname: GaplessSocketDrops
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: feed, severity: warning}
            exp_annotations: {summary: "The feed keeps losing datagrams to a full buffer"}
  - interval: 10s
    input_series:
      - series: 'gapless_stream_socket_drops_total{job="gapless", exchange="main", role="feed"}'
        values: 0 10x60
    alert_rule_test:
      - {alertname: GaplessSocketDrops, eval_time: 9m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_stream_malformed_datagrams_total{job="gapless", exchange="main", role="feed"}'
        values: 0x20 3x40
    alert_rule_test:
      - alertname: GaplessStrayDatagrams
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: feed, severity: warning}
            exp_annotations: {summary: "The feed drops datagrams that the engine did not seal"}
  - interval: 10s
    input_series:
      - series: 'gapless_stream_malformed_datagrams_total{job="gapless", exchange="main", role="feed"}'
        values: 0x60
    alert_rule_test:
      - {alertname: GaplessStrayDatagrams, eval_time: 9m, exp_alerts: []}

  # The leader goes. First nobody may follow it, then the standby does.
  - interval: 10s
    input_series:
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="a"}'
        values: 1x5 stale
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="b"}'
        values: 0x20
    alert_rule_test:
      - alertname: GaplessNoLeader
        eval_time: 90s
        exp_alerts:
          - exp_labels: {exchange: main, severity: critical}
            exp_annotations: {summary: "No engine leads, so nothing trades"}
  - interval: 10s
    input_series:
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="a"}'
        values: 1x5 stale
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="b"}'
        values: 0x6 1x13
    alert_rule_test:
      - {alertname: GaplessNoLeader, eval_time: 90s, exp_alerts: []}

  # The leader's word counts: a standby that is cut off still believes itself in sync.
  - interval: 10s
    input_series:
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="a"}'
        values: 1x30
      - series: 'gapless_cluster_in_sync{job="gapless", exchange="main", role="engine", instance="a"}'
        values: 1x5 0x24
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="b"}'
        values: 0x30
      - series: 'gapless_cluster_in_sync{job="gapless", exchange="main", role="engine", instance="b"}'
        values: 1x30
    alert_rule_test:
      - alertname: GaplessNoStandby
        eval_time: 3m
        exp_alerts:
          - exp_labels: {exchange: main, severity: warning}
            exp_annotations: {summary: "No standby is in sync, so there would be no failover"}
  - interval: 10s
    input_series:
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="a"}'
        values: 1x30
      - series: 'gapless_cluster_in_sync{job="gapless", exchange="main", role="engine", instance="a"}'
        values: 1x30
      - series: 'gapless_cluster_leader{job="gapless", exchange="main", role="engine", instance="spare"}'
        values: 0x30
      - series: 'gapless_cluster_in_sync{job="gapless", exchange="main", role="engine", instance="spare"}'
        values: 0x30
    alert_rule_test:
      - {alertname: GaplessNoStandby, eval_time: 3m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_clock_jumps_total{job="gapless", exchange="main", role="engine"}'
        values: 0x20 2x100
    alert_rule_test:
      - alertname: GaplessClockJumped
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: engine, severity: warning}
            exp_annotations: {summary: "The clock of the engine's host jumped"}
      - {alertname: GaplessClockJumped, eval_time: 19m, exp_alerts: []}

  - interval: 10s
    input_series:
      - series: 'gapless_disk_full{job="gapless", exchange="main", role="engine"}'
        values: 0x30 1x30
    alert_rule_test:
      - {alertname: GaplessDiskFull, eval_time: 4m, exp_alerts: []}
      - alertname: GaplessDiskFull
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: gapless, exchange: main, role: engine, severity: critical}
            exp_annotations: {summary: "The journal's disk is nearly full, so the venue takes only cancels"}
