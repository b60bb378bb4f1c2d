# Scrapes one gateway, which reports on the whole plant. To outlast its host, list a second: alerts then come twice.

rule_files:
  - prometheus-rules.yml

scrape_configs:
  - job_name: tickplant
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:11080"]
    # If the node has users: the token of one who may read LiveViewStatistics and LVActors.
    # authorization:
    #   credentials_file: /etc/prometheus/tickplant-token
