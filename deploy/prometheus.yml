# prometheus --config.file=deploy/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: guardcal
    # With GUARDCAL_ADMIN_KEY set, give it a key with the read scope on every source.
    # authorization: {credentials_file: /etc/prometheus/guardcal.key}
    static_configs:
      # Each replica by its own address, not the load balancer's.
      - targets: ["127.0.0.1:8000"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
