rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: each kind of alert has its rule, with the severity that guardcal gave it
    interval: 1m
    input_series:
      - series: guardcal_info{public_url="https://guardcal.example"}
        values: 1
      - series: guardcal_threshold_status{source="chat", detector="v2", status="held"}
        values: 1
      - series: guardcal_threshold_status{source="chat", detector="v2", status="certified"}
        values: 0
      - series: guardcal_baseline_median{source="chat", detector="v2"}
        values: 0.001
      - series: guardcal_benign_median{source="chat", detector="v2"}
        values: 0.0064321
      - series: guardcal_baseline_p99{source="chat", detector="v2"}
        values: 0.5
      - series: guardcal_benign_p99{source="chat", detector="v2"}
        values: 0.25
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="median_drift", severity="warning"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="p99_drift", severity="critical"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="budget_breach", severity="critical"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="censored_feed", severity="critical"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="blind", severity="critical"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="stale", severity="warning"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="stuck", severity="critical"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="late_scores", severity="warning"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="not_applied", severity="warning"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="uncertified", severity="warning"}
        values: 1
      - series: guardcal_alert_firing{source="chat", detector="v2", kind="from_a_later_release", severity="warning"}
        values: 1
    alert_rule_test:
      - eval_time: 0m
        alertname: GuardcalMedianDrift
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: median_drift, severity: warning}
            exp_annotations:
              summary: The benign median of chat (v2) has moved from its baseline of 0.001 to 0.006432.
              description: &look "Its status is held. For the figures and what to do: guardcal alerts --source chat"
              link: &page https://guardcal.example/streams/chat?detector=v2
      - eval_time: 0m
        alertname: GuardcalP99Drift
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: p99_drift, severity: critical}
            exp_annotations:
              summary: The benign p99 of chat (v2) has moved from its baseline of 0.5 to 0.25.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalBudgetBreach
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: budget_breach, severity: critical}
            exp_annotations:
              summary: chat (v2) flags more benign traffic than its budget allows.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalCensoredFeed
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: censored_feed, severity: critical}
            exp_annotations:
              summary: chat (v2) seems to post only the scores that it allowed.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalBlind
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: blind, severity: critical}
            exp_annotations:
              summary: chat (v2) has no threshold that both keeps the budget and catches attacks.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalStale
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: stale, severity: warning}
            exp_annotations:
              summary: chat (v2) has stopped posting scores.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalStuck
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: stuck, severity: critical}
            exp_annotations:
              summary: The detector of chat (v2) gives every request the same score, and is probably down.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalLateScores
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: late_scores, severity: warning}
            exp_annotations:
              summary: Over a fifth of the scores of chat (v2) arrive too late to be watched.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalNotApplied
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: not_applied, severity: warning}
            exp_annotations:
              summary: A guardrail of chat (v2) is not applying the served threshold.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalUncertified
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: uncertified, severity: warning}
            exp_annotations:
              summary: chat (v2) has been unable to certify a threshold for an hour.
              description: *look
              link: *page
      - eval_time: 0m
        alertname: GuardcalOtherAlert
        exp_alerts:
          - exp_labels: {source: chat, detector: v2, kind: from_a_later_release, severity: warning}
            exp_annotations:
              summary: chat (v2) has the alert from_a_later_release.
              description: *look
              link: *page

  - name: an alert names its levels or members, and keeps its link through an outage
    interval: 1m
    input_series:
      - series: guardcal_info{public_url="https://guardcal.example"}
        values: 1 stale
      - series: guardcal_alert_firing{source="chat", detector="default", kind="budget_breach", severity="critical"}
        values: 1 stale
      - series: guardcal_alert_part{source="chat", detector="default", kind="budget_breach", level="block"}
        values: 1 stale
      - series: guardcal_alert_firing{source="chat", detector="panel:input", kind="median_drift", severity="warning"}
        values: 1
      - series: guardcal_alert_part{source="chat", detector="panel:input", kind="median_drift", member="toxicity"}
        values: 1
      - series: guardcal_alert_part{source="chat", detector="panel:input", kind="median_drift", member="injection"}
        values: 1
      - series: guardcal_alert_part{source="chat", detector="panel:input", kind="stuck", member="topic"}
        values: 1
    alert_rule_test:
      - eval_time: 0m
        alertname: GuardcalMedianDrift
        exp_alerts:
          - exp_labels: {source: chat, detector: "panel:input", kind: median_drift, severity: warning}
            exp_annotations:
              summary: The benign median of chat (panel:input) has moved from its baseline.
              description: "For member injection. For member toxicity. For the figures and what to do: guardcal alerts --source chat"
              link: https://guardcal.example/streams/chat?detector=panel%3Ainput
      - eval_time: 0m
        alertname: GuardcalBudgetBreach
        exp_alerts:
          - exp_labels: &breach {source: chat, detector: default, kind: budget_breach, severity: critical}
            exp_annotations:
              summary: chat (default) flags more benign traffic than its budget allows.
              description: "At level block. For the figures and what to do: guardcal alerts --source chat"
              link: https://guardcal.example/streams/chat
      - eval_time: 20m
        alertname: GuardcalBudgetBreach
        exp_alerts:
          - exp_labels: *breach
            exp_annotations:
              summary: chat (default) flags more benign traffic than its budget allows.
              description: "For the figures and what to do: guardcal alerts --source chat"
              link: https://guardcal.example/streams/chat

  - name: two replicas raise one alert, which ends when guardcal resolves it
    interval: 1m
    input_series:
      - series: guardcal_alert_firing{instance="a", source="chat", detector="v2", kind="blind", severity="critical"}
        values: 1 1 stale
      - series: guardcal_alert_firing{instance="b", source="chat", detector="v2", kind="blind", severity="critical"}
        values: 1 1 stale
      - series: guardcal_database_up{instance="a"}
        values: 1x5
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalBlind"}', value: 1}
      - eval_time: 2m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: an alert outlasts a database outage
    interval: 1m
    input_series:
      - series: guardcal_alert_firing{instance="a", source="chat", detector="v2", kind="blind", severity="critical"}
        values: 1 stale
      - series: guardcal_database_up{instance="a"}
        values: 1 0x19 1x2
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalBlind"}', value: 1}
      - eval_time: 20m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalBlind"}', value: 1}
          - {labels: '{alertname="GuardcalDatabaseDown"}', value: 1}
      - eval_time: 21m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
    alert_rule_test:
      - eval_time: 3m
        alertname: GuardcalDatabaseDown
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: guardcal at a gets no answer from its database, or finds it full.

  - name: an alert outlasts the whole service
    interval: 1m
    input_series:
      - series: guardcal_alert_firing{instance="a", source="chat", detector="v2", kind="blind", severity="critical"}
        values: 1 stale
      - series: guardcal_database_up{instance="a"}
        values: 1 stale
      - series: up{job="guardcal", instance="a"}
        values: 1 0x20
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalBlind"}', value: 1}
      - eval_time: 20m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalBlind"}', value: 1}
          - {labels: '{alertname="GuardcalDown"}', value: 1}
    alert_rule_test:
      - eval_time: 3m
        alertname: GuardcalDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No guardcal replica can be scraped, so nothing is watching for drift.

  - name: the clock is right, then in doubt after a stop, then a day ahead, then back behind a trusted time
    interval: 1m
    input_series:
      - series: guardcal_time_seconds{instance="a"}
        values: 0+60x9 87000+60x4 900+60x9
      - series: guardcal_clock_jump_seconds{instance="a"}
        values: 0x4 3600x4 86400x4 0x4 -86400x4
    alert_rule_test:
      - {eval_time: 9m, alertname: GuardcalClockWrong, exp_alerts: []}
      - eval_time: 12m
        alertname: GuardcalClockWrong
        exp_alerts: &clock
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The clock of guardcal's database is wrong, or has gone back.
      - {eval_time: 19m, alertname: GuardcalClockWrong, exp_alerts: []}
      - {eval_time: 22m, alertname: GuardcalClockWrong, exp_alerts: *clock}

  - name: one replica of two is down
    interval: 1m
    input_series:
      - series: guardcal_database_up{instance="a"}
        values: 1x10
      - series: up{job="guardcal", instance="a"}
        values: 1x10
      - series: up{job="guardcal", instance="b"}
        values: 0x10
      - series: up{job="other", instance="c"}
        values: 0x10
    promql_expr_test:
      - eval_time: 4m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalReplicaDown"}', value: 1}
    alert_rule_test:
      - eval_time: 5m
        alertname: GuardcalReplicaDown
        exp_alerts:
          - exp_labels: {job: guardcal, instance: b, severity: warning}
            exp_annotations:
              summary: The guardcal replica at b cannot be scraped.

  - name: recalibration stalls; a short delay is let pass
    interval: 1m
    input_series:
      - series: guardcal_database_up{instance="a"}
        values: 1x10
      - series: guardcal_recalibration_lag_seconds
        values: 0 90 0 0+60x5 0
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 6m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 7m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalStalled"}', value: 1}
      - eval_time: 9m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
    alert_rule_test:
      - eval_time: 7m
        alertname: GuardcalStalled
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: guardcal answers, but recalibration is 4m 0s behind.

  - name: recalibration keeps failing; one failure is let pass
    interval: 1m
    input_series:
      - series: guardcal_database_up{instance="a"}
        values: 1x10
      - series: guardcal_failing_streams
        values: 0 1 0 3 3 3 0
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalRecalibrationFailing"}', value: 1}
      - eval_time: 6m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
    alert_rule_test:
      - eval_time: 5m
        alertname: GuardcalRecalibrationFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: guardcal cannot recalibrate 3 of its streams.

  - name: a notification stays undelivered
    interval: 1m
    input_series:
      - series: guardcal_database_up{instance="a"}
        values: 1x15
      - series: guardcal_oldest_webhook_timestamp_seconds
        values: 0x11 stale
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 11m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalWebhooksUndelivered"}', value: 1}
      - eval_time: 12m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
    alert_rule_test:
      - eval_time: 11m
        alertname: GuardcalWebhooksUndelivered
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A guardcal alert has waited 11m 0s for its webhook.

  - name: a channel keeps failing; a short failure is let pass
    interval: 1m
    input_series:
      - series: guardcal_channel_failing{instance="a", channel="1 (slack)"}
        values: 1x15
      - series: guardcal_channel_failing{instance="b", channel="1 (slack)"}
        values: 1x15
      - series: guardcal_channel_failing{instance="a", channel="2 (pagerduty)"}
        values: 0x4 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: GuardcalChannelFailing
        exp_alerts:
          - exp_labels: {channel: 1 (slack), severity: critical}
            exp_annotations:
              summary: guardcal cannot deliver its alerts to channel 1 (slack).

  - name: posts fail, and busy reads do not hide it
    interval: 1m
    input_series:
      - series: guardcal_database_up{instance="a"}
        values: 1x15
      - series: guardcal_http_request_duration_seconds_count{method="POST", route="/v1/sources/{source}/scores", status="200"}
        values: 0+80x15
      - series: guardcal_http_request_duration_seconds_count{method="POST", route="/v1/sources/{source}/scores", status="503"}
        values: 0+10x15
      - series: guardcal_http_request_duration_seconds_count{method="POST", route="other", status="429"}
        values: 0+10x15
      - series: guardcal_http_request_duration_seconds_count{method="GET", route="/v1/sources/{source}/threshold", status="200"}
        values: 0+9000x15
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GuardcalIngestFailing"}', value: 1}
    alert_rule_test:
      - eval_time: 10m
        alertname: GuardcalIngestFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: guardcal fails 20% of the requests that post scores.

  - name: callers' own mistakes and a rare failure raise nothing
    interval: 1m
    input_series:
      - series: guardcal_database_up{instance="a"}
        values: 1x15
      - series: guardcal_http_request_duration_seconds_count{method="POST", route="/v1/sources/{source}/scores", status="422"}
        values: 0+99x15
      - series: guardcal_http_request_duration_seconds_count{method="POST", route="/v1/sources/{source}/scores", status="503"}
        values: 0+1x15
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
