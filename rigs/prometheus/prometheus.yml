# Gathers a fleet of rigs. Each was set up with: latencyd install --listen ADDRESS:9477
global:
  scrape_interval: 30s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: latencyd
    file_sd_configs:
      - files: [rigs.yml]
