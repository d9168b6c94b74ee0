# The targets of deploy/redundant/docker-compose.yml. With partitions, add each one's ports under a label `partition`.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: gapless
    static_configs:
      - targets: ["engine-a-inside:17003", "engine-b-inside:17003"]
        labels: {exchange: main, role: engine}
      - targets: ["engine-a-inside:17004", "engine-b-inside:17004"]
        labels: {exchange: main, role: archiver}
      - targets: ["gateway-a-inside:17001", "gateway-b-inside:17001"]
        labels: {exchange: main, role: gateway}
      - targets: ["accounts-a:17008", "accounts-b:17008"]
        labels: {exchange: main, role: accounts}
      - targets: ["feed-inside:17019"]
        labels: {exchange: main, role: feed}
      - targets: ["view-inside:17081"]
        labels: {exchange: main, role: view}
      - targets: ["web-a-inside:17091", "web-b-inside:17091"]
        labels: {exchange: main, role: web}
