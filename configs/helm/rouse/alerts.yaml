# Prometheus alerts for edges and hosts. docs/monitoring.md describes the metrics.
groups:
  - name: rouse
    rules:
      - alert: RouseRedisDown
        expr: rouse_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An edge cannot reach Redis, so it wakes and creates no sandbox.
      - alert: RouseHostLost
        expr: max(rouse_hosts{state="lost"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A host is silent. Bring it back, or take it off the list with `rouse host remove`.
      - alert: RouseNoHost
        expr: max(rouse_hosts{state="alive"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No host takes new sandboxes.
      - alert: RouseDrainStuck
        expr: max(rouse_hosts{state="draining"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A drain has not ended. The drain_error of the host says why.
      - alert: RouseWakesSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(rouse_wake_seconds_bucket[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One wake in twenty takes over 5 seconds, which is half of the default hold.
      - alert: RouseRequestsRefused
        expr: sum by (code) (rate(rouse_preview_refusals_total{code=~"SANDBOX_WAKING|TOO_MANY_HELD|HOST_.*|STORE_UNAVAILABLE|STORAGE_UNAVAILABLE|REPLICA_DAMAGED"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Visitors are refused for a cause that is not their app.
      - alert: RouseAppFailed
        expr: max by (workspace, app) (rouse_app_state{state="failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A declared sandbox has failed. Its last_error says why.
      - alert: RouseSweeperBehind
        expr: rouse_sweeper_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sleeps, deletions and scheduled runs are late.
      - alert: RouseHostDiskLow
        expr: rouse_host_disk_free_bytes / rouse_host_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Under a tenth of the disk is free. On a full disk, writes in sandboxes fail and none can hibernate.
      - alert: RouseHostMemoryFull
        expr: rouse_host_memory_reserved_bytes / rouse_host_memory_limit_bytes > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The sandboxes have nearly all of --memory-mb, so wakes will soon be moved or refused.
      - alert: RouseStartsQueued
        expr: min_over_time(rouse_host_starts_waiting[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The host is asked to start machines faster than it can.
      - alert: RouseReplicationBehind
        expr: rouse_host_replication_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A sandbox has slept for 15 minutes and is not in object storage, so it would be lost with its host.
