# docs/operations.md says what to do about each.
groups:
  - name: gapless
    rules:
      - alert: GaplessRoleDown
        expr: up{job="gapless"} == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.role }} does not answer"}

      - alert: GaplessRoleNotReady
        expr: gapless_ready{job="gapless"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.role }} runs but cannot do its job"}

      - alert: GaplessNoLeader
        expr: max by (exchange, partition) (gapless_cluster_leader{job="gapless"}) == 0
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "No engine leads, so nothing trades"}

      - alert: GaplessNoStandby
        expr: >-
          max by (exchange, partition) (gapless_cluster_in_sync{job="gapless"} and gapless_cluster_leader == 1) == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "No standby is in sync, so there would be no failover"}

      - alert: GaplessGapNotHealing
        expr: >-
          min_over_time(gapless_stream_lag_reports{job="gapless"}[30s]) > 0
          and changes(gapless_sequence[30s]) == 0
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.role }} is stuck behind a hole in the report stream"}

      - alert: GaplessConsumerLag
        expr: >-
          gapless_sequence{job="gapless", role!="engine"}
          < on (exchange, partition) group_left
          max by (exchange, partition) (gapless_sequence{role="engine"} offset 15s)
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.role }} is more than 15 s behind the engine"}

      - alert: GaplessSnapshotResyncs
        expr: increase(gapless_snapshot_resyncs_total{job="gapless"}[10m]) > 3
        labels: {severity: warning}
        annotations: {summary: "Logins get snapshots older than the update buffer"}

      - alert: GaplessJournalSyncSlow
        expr: histogram_quantile(0.99, rate(gapless_journal_commit_seconds_bucket{job="gapless"}[1m])) > 0.02
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "One commit in a hundred takes more than 20 ms"}

      - alert: GaplessDiskLow
        expr: gapless_disk_free_bytes{job="gapless"} / gapless_disk_size_bytes < 0.1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Less than a tenth of the journal's disk is free"}

      - alert: GaplessDiskFilling
        expr: predict_linear(gapless_disk_free_bytes{job="gapless"}[15m], 4 * 3600) < 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The journal's disk will be full within four hours"}

      - alert: GaplessDiskFull
        expr: gapless_disk_full{job="gapless"} == 1
        labels: {severity: critical}
        annotations: {summary: "The journal's disk is nearly full, so the venue takes only cancels"}

      - alert: GaplessSlowClients
        expr: increase(gapless_disconnects_total{job="gapless", reason="slow"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Clients were cut off for not reading"}

      - alert: GaplessSocketDrops
        expr: rate(gapless_stream_socket_drops_total{job="gapless"}[1m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.role }} keeps losing datagrams to a full buffer"}

      - alert: GaplessStrayDatagrams
        expr: increase(gapless_stream_malformed_datagrams_total{job="gapless"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.role }} drops datagrams that the engine did not seal"}

      - alert: GaplessClockJumped
        expr: increase(gapless_clock_jumps_total{job="gapless"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The clock of the engine's host jumped"}
