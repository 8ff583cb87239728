global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [signals.yml, alerts.yml]

scrape_configs:
  # The rules and the dashboard select on this job's name.
  - job_name: dueline
    static_configs:
      - targets: ["node-1:9470", "node-2:9470"]

  # Each scrape is one examination by `doctor`. Most alerts are made from it.
  - job_name: dueline-findings
    metrics_path: /metrics/findings
    scrape_interval: 30s
    scrape_timeout: 20s
    static_configs:
      - targets: ["node-1:9470", "node-2:9470"]
