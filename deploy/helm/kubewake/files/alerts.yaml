# Alert rules for Prometheus. docs/operations.md says what to do about each.
# A bridge is the targets that share a job and a namespace label; the job's name starts with kubewake.
# The chart's PrometheusRule is this file, with the job matcher narrowed to one release.
groups:
  - name: kubewake
    rules:
      - alert: KubewakeNoWriter
        expr: |
          group by (namespace, job) (up{job=~"kubewake.*"})
            unless on (namespace, job) (kubewake_leader{job=~"kubewake.*"} * kubewake_ready{job=~"kubewake.*"} == 1)
            # A job that runs only `kubewake deliver` has no writer to miss.
            unless on (namespace, job) (kubewake_route_active{job=~"kubewake.*"} unless on (namespace, job) kubewake_leader{job=~"kubewake.*"})
          or absent(up{job=~"kubewake.*"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica is writing to the stream.

      - alert: KubewakeCommitsStalled
        expr: max by (namespace, job) (kubewake_queue_age_seconds{job=~"kubewake.*"}) > 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Messages have waited {{ $value | humanizeDuration }} for NATS to accept them.

      - alert: KubewakeFeedFailing
        # A feed that fails for good leaves the state for a moment at each retry.
        expr: avg_over_time(kubewake_feeds{job=~"kubewake.*", state="failing"}[2m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A feed of {{ $labels.source }} cannot list or watch.

      - alert: KubewakeFrequentGaps
        # One 410 is a gap in each feed of a source, so count per feed.
        expr: |
          sum by (namespace, job, source) (increase(kubewake_gaps_total{job=~"kubewake.*"}[1h]))
            / clamp_min(sum by (namespace, job, source) (kubewake_feeds{job=~"kubewake.*"}), 1) > 3.5
        labels:
          severity: warning
        annotations:
          summary: The feeds of {{ $labels.source }} have had more than 3 gaps each in an hour.

      - alert: KubewakeCheckFailed
        # increase() would miss a replica that finds this out as it starts.
        expr: |
          group by (namespace, job, source) (
            kubewake_checks_total{job=~"kubewake.*", result="differed"} > 0
              unless kubewake_checks_total{job=~"kubewake.*", result="differed"} == kubewake_checks_total{job=~"kubewake.*", result="differed"} offset 1h
          )
        labels:
          severity: warning
        annotations:
          summary: A feed of {{ $labels.source }} had missed changes, which only its self-check found.

      - alert: KubewakeCheckOverdue
        expr: max by (namespace, job, source) (kubewake_check_age_seconds{job=~"kubewake.*"}) > 3 * 3600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A feed of {{ $labels.source }} has not been compared with the cluster for {{ $value | humanizeDuration }}.

      - alert: KubewakeStreamNearLimit
        expr: |
          max by (namespace, job) (
            kubewake_stream_bytes{job=~"kubewake.*"} / (kubewake_stream_max_bytes{job=~"kubewake.*"} > 0)
          ) > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The stream holds {{ $value | humanizePercentage }} of its limit in bytes.

      - alert: KubewakeStreamTooSmall
        expr: max by (namespace, job) (kubewake_stream_too_small{job=~"kubewake.*"}) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The stream cannot hold two snapshots, so live objects drop out of it.

      - alert: KubewakeConfigRejected
        expr: min by (namespace, job) (kubewake_config_last_reload_successful{job=~"kubewake.*"}) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The changed config was rejected, and an older one runs on.

      - alert: KubewakeSourceWaiting
        expr: max by (namespace, job) (kubewake_sources_waiting{job=~"kubewake.*"}) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: A source has waited an hour for a resource that the cluster does not serve.

      - alert: KubewakeArchiveBehind
        expr: |
          max by (namespace, job) (kubewake_archive_behind_ratio{job=~"kubewake.*"}) > 0.5
            or max by (namespace, job) (kubewake_archive_failing_seconds{job=~"kubewake.*"}) > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The archive is not keeping up, and gets a hole if the stream's retention overtakes it.

      - alert: KubewakeRouteFailing
        expr: max by (namespace, job, route) (kubewake_route_failing_seconds{job=~"kubewake.*"}) > 600
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} has been failing for {{ $value | humanizeDuration }}.

      - alert: KubewakeRouteSetAside
        expr: max by (namespace, job, route) (kubewake_route_set_aside{job=~"kubewake.*"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} has set {{ $value }} of its events aside.

      - alert: KubewakeRouteBehind
        # increase() would miss a replica that finds this out as it starts.
        expr: |
          group by (namespace, job, route) (
            kubewake_route_behind_total{job=~"kubewake.*"} > 0
              unless kubewake_route_behind_total{job=~"kubewake.*"} == kubewake_route_behind_total{job=~"kubewake.*"} offset 1h
          )
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} fell behind the stream's retention, and has missed events.
