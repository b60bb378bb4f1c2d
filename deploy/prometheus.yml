# Scrapes one node. Not tried: Prometheus itself has never read this file.

scrape_configs:
  - job_name: tickplant
    static_configs:
      - targets: ["127.0.0.1:11080"]
    # If the node has users: the token of one who may read LiveViewStatistics and LVActors.
    # authorization:
    #   credentials_file: /etc/prometheus/tickplant-token
