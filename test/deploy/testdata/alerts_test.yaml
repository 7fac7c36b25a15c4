# promtool test rules test/deploy/testdata/alerts_test.yaml
rule_files: [../../../deploy/helm/kubewake/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a failover of a minute is no outage, but losing every writer is
    interval: 1m
    input_series:
      - {series: 'up{job="kubewake", namespace="ops", instance="a"}', values: 1x4 0x20}
      - {series: 'kubewake_leader{job="kubewake", namespace="ops", instance="a"}', values: 1x4 stale}
      - {series: 'kubewake_ready{job="kubewake", namespace="ops", instance="a"}', values: 1x4 stale}
      - {series: 'up{job="kubewake", namespace="ops", instance="b"}', values: 1x25}
      - {series: 'kubewake_leader{job="kubewake", namespace="ops", instance="b"}', values: 0x5 1x8 0x10}
      - {series: 'kubewake_ready{job="kubewake", namespace="ops", instance="b"}', values: 1x25}
    alert_rule_test:
      - {eval_time: 5m, alertname: KubewakeNoWriter}
      - {eval_time: 7m, alertname: KubewakeNoWriter}
      - {eval_time: 16m, alertname: KubewakeNoWriter}
      - eval_time: 17m
        alertname: KubewakeNoWriter
        exp_alerts:
          - exp_labels: {severity: critical, job: kubewake, namespace: ops}
            exp_annotations: &no-writer {summary: No replica is writing to the stream.}

  - name: a leader that is not ready is no writer, whatever another bridge does
    interval: 1m
    input_series:
      - {series: 'up{job="kubewake-prod", instance="a"}', values: 1x5}
      - {series: 'kubewake_leader{job="kubewake-prod", instance="a"}', values: 1x5}
      - {series: 'kubewake_ready{job="kubewake-prod", instance="a"}', values: 0x5}
      - {series: 'up{job="kubewake-test", instance="b"}', values: 1x5}
      - {series: 'kubewake_leader{job="kubewake-test", instance="b"}', values: 1x5}
      - {series: 'kubewake_ready{job="kubewake-test", instance="b"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: KubewakeNoWriter
        exp_alerts:
          - exp_labels: {severity: critical, job: kubewake-prod}
            exp_annotations: *no-writer

  - name: no pod at all is no writer
    interval: 1m
    input_series:
      - {series: 'up{job="something-else"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: KubewakeNoWriter
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: *no-writer

  - name: commits stall, after a slow moment that passes
    interval: 1m
    input_series:
      - {series: 'kubewake_queue_age_seconds{job="kubewake", instance="a"}', values: 0 70 0 1 30 90 150 210 0}
      - {series: 'kubewake_queue_age_seconds{job="kubewake", instance="b"}', values: 0x8}
    alert_rule_test:
      - {eval_time: 1m, alertname: KubewakeCommitsStalled}
      - {eval_time: 5m, alertname: KubewakeCommitsStalled}
      - eval_time: 6m
        alertname: KubewakeCommitsStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: kubewake}
            exp_annotations: {summary: Messages have waited 2m 30s for NATS to accept them.}
      - {eval_time: 8m, alertname: KubewakeCommitsStalled}

  - name: a feed keeps failing though it is seen retrying, and another recovers
    interval: 30s
    input_series:
      - {series: 'kubewake_feeds{job="kubewake", source="secrets", state="failing"}', values: 1x5 0 1x6 0 1x6}
      - {series: 'kubewake_feeds{job="kubewake", source="pods", state="failing"}', values: 1x5 0x15}
      - {series: 'kubewake_feeds{job="kubewake", source="pods", state="watching"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: KubewakeFeedFailing}
      - eval_time: 9m
        alertname: KubewakeFeedFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake, source: secrets, state: failing}
            exp_annotations: {summary: A feed of secrets cannot list or watch.}

  - name: a fourth gap in an hour is frequent, and one gap in each of 200 feeds is not
    interval: 1m
    input_series:
      - {series: 'kubewake_gaps_total{job="kubewake", source="events"}', values: 0x59 1x9 2x9 3x9 4x80}
      - {series: 'kubewake_feeds{job="kubewake", source="events", state="watching"}', values: 1x170}
      - {series: 'kubewake_gaps_total{job="kubewake", source="pods"}', values: 0x59 200x110}
      - {series: 'kubewake_feeds{job="kubewake", source="pods", state="watching"}', values: 200x170}
    alert_rule_test:
      - {eval_time: 89m, alertname: KubewakeFrequentGaps}
      - eval_time: 91m
        alertname: KubewakeFrequentGaps
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake, source: events}
            exp_annotations: {summary: The feeds of events have had more than 3 gaps each in an hour.}
      - {eval_time: 150m, alertname: KubewakeFrequentGaps}

  - name: a replica starts, and a self-check finds a difference
    interval: 1m
    input_series:
      - {series: 'kubewake_checks_total{job="kubewake", source="pods", result="differed"}', values: 1x70}
      - {series: 'kubewake_checks_total{job="kubewake", source="nodes", result="agreed"}', values: 1+1x70}
      - {series: 'kubewake_checks_total{job="kubewake", source="nodes", result="error"}', values: 1x70}
    alert_rule_test:
      - eval_time: 1m
        alertname: KubewakeCheckFailed
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake, source: pods}
            exp_annotations: {summary: "A feed of pods had missed changes, which only its self-check found."}
      - {eval_time: 61m, alertname: KubewakeCheckFailed}

  - name: a feed cannot check itself for hours
    interval: 1m
    input_series:
      - {series: 'kubewake_check_age_seconds{job="kubewake", source="pods"}', values: 0+60x200}
    alert_rule_test:
      - {eval_time: 185m, alertname: KubewakeCheckOverdue}
      - eval_time: 195m
        alertname: KubewakeCheckOverdue
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake, source: pods}
            exp_annotations: {summary: A feed of pods has not been compared with the cluster for 3h 15m 0s.}

  - name: a stream nears its limit, and one with no limit cannot
    interval: 1m
    input_series:
      - {series: 'kubewake_stream_bytes{job="kubewake", instance="a"}', values: 890x19 950x20}
      - {series: 'kubewake_stream_max_bytes{job="kubewake", instance="a"}', values: 1000x40}
      - {series: 'kubewake_stream_bytes{job="kubewake-unlimited", instance="b"}', values: 5000x40}
      - {series: 'kubewake_stream_max_bytes{job="kubewake-unlimited", instance="b"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 34m, alertname: KubewakeStreamNearLimit}
      - eval_time: 35m
        alertname: KubewakeStreamNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake}
            exp_annotations: {summary: The stream holds 95% of its limit in bytes.}

  - name: the writer finds the stream too small
    interval: 1m
    input_series:
      - {series: 'kubewake_stream_too_small{job="kubewake", instance="a"}', values: 0x9 1x10}
      - {series: 'kubewake_stream_too_small{job="kubewake", instance="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: KubewakeStreamTooSmall}
      - eval_time: 15m
        alertname: KubewakeStreamTooSmall
        exp_alerts:
          - exp_labels: {severity: critical, job: kubewake}
            exp_annotations: {summary: "The stream cannot hold two snapshots, so live objects drop out of it."}

  - name: one replica rejects a config
    interval: 1m
    input_series:
      - {series: 'kubewake_config_last_reload_successful{job="kubewake", instance="a"}', values: 1x14 0x15}
      - {series: 'kubewake_config_last_reload_successful{job="kubewake", instance="b"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 24m, alertname: KubewakeConfigRejected}
      - eval_time: 25m
        alertname: KubewakeConfigRejected
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake}
            exp_annotations: {summary: "The changed config was rejected, and an older one runs on."}

  - name: a source waits for its resource
    interval: 1m
    input_series:
      - {series: 'kubewake_sources_waiting{job="kubewake", instance="a"}', values: 0x9 1x70}
    alert_rule_test:
      - {eval_time: 69m, alertname: KubewakeSourceWaiting}
      - eval_time: 70m
        alertname: KubewakeSourceWaiting
        exp_alerts:
          - exp_labels: {severity: info, job: kubewake}
            exp_annotations: {summary: A source has waited an hour for a resource that the cluster does not serve.}

  - name: the archive falls behind
    interval: 1m
    input_series:
      - {series: 'kubewake_archive_behind_ratio{job="kubewake", instance="a"}', values: 0.1x9 0.6x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: KubewakeArchiveBehind}
      - eval_time: 15m
        alertname: KubewakeArchiveBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake}
            exp_annotations: {summary: "The archive is not keeping up, and gets a hole if the stream's retention overtakes it."}

  - name: a route of kubewake deliver fails, and that job needs no writer
    interval: 1m
    input_series:
      - {series: 'up{job="kubewake-deliver", instance="a"}', values: 1x20}
      - {series: 'kubewake_route_active{job="kubewake-deliver", instance="a", route="r"}', values: 1x20}
      - {series: 'kubewake_route_failing_seconds{job="kubewake-deliver", instance="a", route="r"}', values: 0+60x20}
      - {series: 'kubewake_route_failing_seconds{job="kubewake-deliver", instance="b", route="r"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: KubewakeNoWriter}
      - {eval_time: 10m, alertname: KubewakeRouteFailing}
      - eval_time: 11m
        alertname: KubewakeRouteFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake-deliver, route: r}
            exp_annotations: {summary: Route r has been failing for 11m 0s.}

  - name: a route sets events aside
    interval: 1m
    input_series:
      - {series: 'kubewake_route_set_aside{job="kubewake", instance="a", route="r"}', values: 0x4 2x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: KubewakeRouteSetAside}
      - eval_time: 10m
        alertname: KubewakeRouteSetAside
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake, route: r}
            exp_annotations: {summary: Route r has set 2 of its events aside.}

  - name: a replica starts, and finds its route behind
    interval: 1m
    input_series:
      - {series: 'kubewake_route_behind_total{job="kubewake", instance="a", route="r"}', values: 1x70}
      - {series: 'kubewake_route_behind_total{job="kubewake", instance="a", route="s"}', values: 0x70}
    alert_rule_test:
      - eval_time: 1m
        alertname: KubewakeRouteBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: kubewake, route: r}
            exp_annotations: {summary: "Route r fell behind the stream's retention, and has missed events."}
      - {eval_time: 61m, alertname: KubewakeRouteBehind}
