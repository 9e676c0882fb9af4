# alertmanager --config.file=deploy/alertmanager.yml

# The words and the link in Slack's and PagerDuty's messages.
templates: [guardcal.tmpl]

route:
  receiver: on-call
  # One change of traffic often raises several kinds of alert. They arrive as one message.
  group_by: [source, detector]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h

receivers:
  - name: on-call
    webhook_configs:
      - url: http://127.0.0.1:5001/
        send_resolved: true
    # slack_configs:
    #   - api_url_file: /etc/alertmanager/slack.url
    #     send_resolved: true
    # pagerduty_configs:
    #   - routing_key_file: /etc/alertmanager/pagerduty.key
