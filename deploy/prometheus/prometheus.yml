# The targets are those of docker-compose.yml. Elsewhere, change their hosts and keep the labels.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: gapless
    static_configs:
      - {targets: ["engine-inside:17003"], labels: {exchange: main, role: engine}}
      - {targets: ["engine-inside:17004"], labels: {exchange: main, role: archiver}}
      - {targets: ["gateway-inside:17001"], labels: {exchange: main, role: gateway}}
      - {targets: ["accounts-inside:17008"], labels: {exchange: main, role: accounts}}
      - {targets: ["feed-inside:17019"], labels: {exchange: main, role: feed}}
      - {targets: ["view-inside:17081"], labels: {exchange: main, role: view}}
      - {targets: ["web-inside:17091"], labels: {exchange: main, role: web}}

  # Down unless the load profile runs. No alert watches this job.
  - job_name: sandbox
    static_configs:
      - {targets: ["sandbox:17003"], labels: {exchange: sandbox, role: engine}}
      - {targets: ["sandbox:17004"], labels: {exchange: sandbox, role: archiver}}
      - {targets: ["sandbox:17001"], labels: {exchange: sandbox, role: gateway}}
      - {targets: ["sandbox:17008"], labels: {exchange: sandbox, role: accounts}}
      - {targets: ["sandbox:17019"], labels: {exchange: sandbox, role: feed}}
      - {targets: ["sandbox:17081"], labels: {exchange: sandbox, role: view}}
      - {targets: ["sandbox:17091"], labels: {exchange: sandbox, role: web}}
