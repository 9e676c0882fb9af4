# docs/runbook.md has an entry for every rule. Test with: promtool test rules rules.test.yml
groups:
  # guardcal judges these itself, and sets their severity, so they need no `for`.
  - name: guardcal-streams
    rules:
      # While no replica can read the database, the last known alerts stand. Without that, an
      # outage would announce that every one of them had been resolved.
      - record: stream:guardcal_alert_firing:max
        expr: |
          max by (source, detector, kind, severity) (guardcal_alert_firing)
          or (stream:guardcal_alert_firing:max unless on () guardcal_database_up == 1)

      # GUARDCAL_PUBLIC_URL, which also outlasts an outage.
      - record: service:guardcal_info:max
        expr: |
          max by (public_url) (guardcal_info)
          or (service:guardcal_info:max unless on () guardcal_info)

      - alert: GuardcalMedianDrift
        expr: stream:guardcal_alert_firing:max{kind="median_drift"}
        annotations:
          summary: >-
            The benign median of {{ $labels.source }} ({{ $labels.detector }}) has moved from its baseline
            {{- $stream := printf "{source=%q, detector=%q}" $labels.source $labels.detector }}
            {{- range printf "max(guardcal_baseline_median%s)" $stream | query }} of {{ printf "%.4g" .Value }}{{ end }}
            {{- range printf "max(guardcal_benign_median%s)" $stream | query }} to {{ printf "%.4g" .Value }}{{ end }}.
          description: &look >-
            {{ $stream := printf "source=%q, detector=%q" $labels.source $labels.detector }}
            {{- range printf "max by (level, member) (guardcal_alert_part{%s, kind=%q})" $stream $labels.kind | query | sortByLabel "level" | sortByLabel "member" }}
            {{- with .Labels.level }}At level {{ . }}. {{ end }}
            {{- with .Labels.member }}For member {{ . }}. {{ end }}
            {{- end }}
            {{- range printf "topk(1, guardcal_threshold_status{%s} == 1)" $stream | query }}Its status is {{ .Labels.status }}. {{ end -}}
            For the figures and what to do: guardcal alerts --source {{ $labels.source }}
          link: &page >-
            {{ range query "topk(1, service:guardcal_info:max)" }}{{ .Labels.public_url }}/streams/{{ $labels.source }}
            {{- if ne $labels.detector "default" }}?detector={{ urlquery $labels.detector }}{{ end }}{{ end }}

      - alert: GuardcalP99Drift
        expr: stream:guardcal_alert_firing:max{kind="p99_drift"}
        annotations:
          summary: >-
            The benign p99 of {{ $labels.source }} ({{ $labels.detector }}) has moved from its baseline
            {{- $stream := printf "{source=%q, detector=%q}" $labels.source $labels.detector }}
            {{- range printf "max(guardcal_baseline_p99%s)" $stream | query }} of {{ printf "%.4g" .Value }}{{ end }}
            {{- range printf "max(guardcal_benign_p99%s)" $stream | query }} to {{ printf "%.4g" .Value }}{{ end }}.
          description: *look
          link: *page

      - alert: GuardcalBudgetBreach
        expr: stream:guardcal_alert_firing:max{kind="budget_breach"}
        annotations:
          summary: "{{ $labels.source }} ({{ $labels.detector }}) flags more benign traffic than its budget allows."
          description: *look
          link: *page

      - alert: GuardcalCensoredFeed
        expr: stream:guardcal_alert_firing:max{kind="censored_feed"}
        annotations:
          summary: "{{ $labels.source }} ({{ $labels.detector }}) seems to post only the scores that it allowed."
          description: *look
          link: *page

      - alert: GuardcalBlind
        expr: stream:guardcal_alert_firing:max{kind="blind"}
        annotations:
          summary: "{{ $labels.source }} ({{ $labels.detector }}) has no threshold that both keeps the budget and catches attacks."
          description: *look
          link: *page

      - alert: GuardcalStale
        expr: stream:guardcal_alert_firing:max{kind="stale"}
        annotations:
          summary: "{{ $labels.source }} ({{ $labels.detector }}) has stopped posting scores."
          description: *look
          link: *page

      - alert: GuardcalStuck
        expr: stream:guardcal_alert_firing:max{kind="stuck"}
        annotations:
          summary: "The detector of {{ $labels.source }} ({{ $labels.detector }}) gives every request the same score, and is probably down."
          description: *look
          link: *page

      - alert: GuardcalLateScores
        expr: stream:guardcal_alert_firing:max{kind="late_scores"}
        annotations:
          summary: "Over a fifth of the scores of {{ $labels.source }} ({{ $labels.detector }}) arrive too late to be watched."
          description: *look
          link: *page

      - alert: GuardcalNotApplied
        expr: stream:guardcal_alert_firing:max{kind="not_applied"}
        annotations:
          summary: "A guardrail of {{ $labels.source }} ({{ $labels.detector }}) is not applying the served threshold."
          description: *look
          link: *page

      - alert: GuardcalUncertified
        expr: stream:guardcal_alert_firing:max{kind="uncertified"}
        annotations:
          summary: "{{ $labels.source }} ({{ $labels.detector }}) has been unable to certify a threshold for an hour."
          description: *look
          link: *page

      # So that a kind which a later release adds is not lost.
      - alert: GuardcalOtherAlert
        expr: stream:guardcal_alert_firing:max{kind!~"median_drift|p99_drift|budget_breach|censored_feed|blind|stale|stuck|late_scores|not_applied|uncertified"}
        annotations:
          summary: "{{ $labels.source }} ({{ $labels.detector }}) has the alert {{ $labels.kind }}."
          description: *look
          link: *page

  - name: guardcal-service
    rules:
      - alert: GuardcalDown
        expr: absent(guardcal_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No guardcal replica can be scraped, so nothing is watching for drift.

      - alert: GuardcalReplicaDown
        expr: up{job="guardcal"} == 0 and on () guardcal_database_up
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The guardcal replica at {{ $labels.instance }} cannot be scraped."

      - alert: GuardcalDatabaseDown
        expr: guardcal_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "guardcal at {{ $labels.instance }} gets no answer from its database, or finds it full."

      - alert: GuardcalClockWrong
        expr: count(abs(guardcal_time_seconds - timestamp(guardcal_time_seconds)) > 120 or guardcal_clock_jump_seconds < 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The clock of guardcal's database is wrong, or has gone back.

      - alert: GuardcalStalled
        expr: max(guardcal_recalibration_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "guardcal answers, but recalibration is {{ $value | humanizeDuration }} behind."

      - alert: GuardcalRecalibrationFailing
        expr: max(guardcal_failing_streams) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "guardcal cannot recalibrate {{ $value }} of its streams."

      - alert: GuardcalWebhooksUndelivered
        expr: time() - min(guardcal_oldest_webhook_timestamp_seconds) > 600
        labels: {severity: critical}
        annotations:
          summary: "A guardcal alert has waited {{ $value | humanizeDuration }} for its webhook."

      - alert: GuardcalChannelFailing
        expr: max by (channel) (guardcal_channel_failing) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "guardcal cannot deliver its alerts to channel {{ $labels.channel }}."

      # A body that is refused before it is routed has the route "other".
      - alert: GuardcalIngestFailing
        expr: |
          sum(rate(guardcal_http_request_duration_seconds_count{route=~".*/scores|other", method="POST", status=~"429|5.."}[5m]))
          / sum(rate(guardcal_http_request_duration_seconds_count{route=~".*/scores|other", method="POST"}[5m]))
          > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "guardcal fails {{ $value | humanizePercentage }} of the requests that post scores."
