# For promtool. Each alert has the series that must fire it, and then similar ones that must not.
rule_files: [../configs/helm/rouse/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rouse_redis_up', values: 1 1 0x60}
    alert_rule_test:
      - alertname: RouseRedisDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: An edge cannot reach Redis, so it wakes and creates no sandbox.
  - interval: 1m
    input_series:
      - {series: 'rouse_redis_up', values: 1 0 1x60}
    alert_rule_test:
      - alertname: RouseRedisDown
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_hosts{state="lost"}', values: 1x60}
    alert_rule_test:
      - alertname: RouseHostLost
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A host is silent. Bring it back, or take it off the list with `rouse host remove`.
  - interval: 1m
    input_series:
      - {series: 'rouse_hosts{state="lost"}', values: 0x60}
      - {series: 'rouse_hosts{state="alive"}', values: 3x60}
    alert_rule_test:
      - alertname: RouseHostLost
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_hosts{state="alive"}', values: 0x60}
    alert_rule_test:
      - alertname: RouseNoHost
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No host takes new sandboxes.
  - interval: 1m
    input_series:
      - {series: 'rouse_hosts{state="alive"}', values: 1x60}
    alert_rule_test:
      - alertname: RouseNoHost
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_hosts{state="draining"}', values: 1x60}
    alert_rule_test:
      - alertname: RouseDrainStuck
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A drain has not ended. The drain_error of the host says why.
  - interval: 1m
    input_series:
      - {series: 'rouse_hosts{state="draining"}', values: 0x30 1x30}
    alert_rule_test:
      - alertname: RouseDrainStuck
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_wake_seconds_bucket{le="5"}', values: 0+8x60}
      - {series: 'rouse_wake_seconds_bucket{le="10"}', values: 0+10x60}
      - {series: 'rouse_wake_seconds_bucket{le="+Inf"}', values: 0+10x60}
    alert_rule_test:
      - alertname: RouseWakesSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: One wake in twenty takes over 5 seconds, which is half of the default hold.
  - interval: 1m
    input_series:
      - {series: 'rouse_wake_seconds_bucket{le="5"}', values: 0+99x60}
      - {series: 'rouse_wake_seconds_bucket{le="10"}', values: 0+100x60}
      - {series: 'rouse_wake_seconds_bucket{le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - alertname: RouseWakesSlow
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_preview_refusals_total{code="HOST_FULL"}', values: 0+10x60}
    alert_rule_test:
      - alertname: RouseRequestsRefused
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, code: HOST_FULL}
            exp_annotations:
              summary: Visitors are refused for a cause that is not their app.
  - interval: 1m
    input_series:
      - {series: 'rouse_preview_refusals_total{code="SANDBOX_NOT_FOUND"}', values: 0+100x60}
    alert_rule_test:
      - alertname: RouseRequestsRefused
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_app_state{workspace="default",app="wiki",state="failed"}', values: 1x60}
    alert_rule_test:
      - alertname: RouseAppFailed
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, workspace: default, app: wiki}
            exp_annotations:
              summary: A declared sandbox has failed. Its last_error says why.
  - interval: 1m
    input_series:
      - {series: 'rouse_app_state{workspace="default",app="wiki",state="hibernated"}', values: 1x60}
    alert_rule_test:
      - alertname: RouseAppFailed
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_sweeper_lag_seconds', values: 60x60}
    alert_rule_test:
      - alertname: RouseSweeperBehind
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Sleeps, deletions and scheduled runs are late.
  - interval: 1m
    input_series:
      - {series: 'rouse_sweeper_lag_seconds', values: 2x60}
    alert_rule_test:
      - alertname: RouseSweeperBehind
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_host_disk_free_bytes', values: 5x60}
      - {series: 'rouse_host_disk_size_bytes', values: 100x60}
    alert_rule_test:
      - alertname: RouseHostDiskLow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Under a tenth of the disk is free. On a full disk, writes in sandboxes fail and none can hibernate.
  - interval: 1m
    input_series:
      - {series: 'rouse_host_disk_free_bytes', values: 50x60}
      - {series: 'rouse_host_disk_size_bytes', values: 100x60}
    alert_rule_test:
      - alertname: RouseHostDiskLow
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_host_memory_reserved_bytes', values: 95x60}
      - {series: 'rouse_host_memory_limit_bytes', values: 100x60}
    alert_rule_test:
      - alertname: RouseHostMemoryFull
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The sandboxes have nearly all of --memory-mb, so wakes will soon be moved or refused.
  - interval: 1m
    input_series:
      - {series: 'rouse_host_memory_reserved_bytes', values: 80x60}
      - {series: 'rouse_host_memory_limit_bytes', values: 100x60}
    alert_rule_test:
      - alertname: RouseHostMemoryFull
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_host_starts_waiting', values: 4x60}
    alert_rule_test:
      - alertname: RouseStartsQueued
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The host is asked to start machines faster than it can.
  - interval: 1m
    input_series:
      - {series: 'rouse_host_starts_waiting', values: 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9 0 9 9}
    alert_rule_test:
      - alertname: RouseStartsQueued
        eval_time: 45m
  - interval: 1m
    input_series:
      - {series: 'rouse_host_replication_lag_seconds', values: 0+60x60}
    alert_rule_test:
      - alertname: RouseReplicationBehind
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A sandbox has slept for 15 minutes and is not in object storage, so it would be lost with its host.
  - interval: 1m
    input_series:
      - {series: 'rouse_host_replication_lag_seconds', values: 30x60}
    alert_rule_test:
      - alertname: RouseReplicationBehind
        eval_time: 45m
