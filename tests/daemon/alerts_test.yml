rule_files: [../../rigs/prometheus/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="latencyd",rig="bad"}', values: 0x60}
      - {series: 'latencyd_display_up{rig="bad"}', values: 0x60}
      - {series: 'latencyd_devices_up{rig="bad"}', values: 0x60}
      - {series: 'latencyd_free_bytes{rig="bad"}', values: 1000x60}
      - {series: 'latencyd_start_timestamp_seconds{rig="bad"}', values: 0+60x60}
      - {series: 'latencyd_runs_total{rig="bad",outcome="failed"}', values: 0x30 3x30}
      - {series: 'latencyd_last_run_timestamp_seconds{rig="bad",screen_source="copy"}', values: -99999x60}
      - {series: 'latencyd_last_input_to_screen_seconds{rig="bad"}', values: 0.010x50 0.012x10}
      - {series: 'latencyd_last_vrr_coverage_ratio{rig="bad"}', values: 1x50 0.5x10}
      - {series: 'up{job="latencyd",rig="good"}', values: 1x60}
      - {series: 'latencyd_display_up{rig="good"}', values: 1x60}
      - {series: 'latencyd_devices_up{rig="good"}', values: 1x60}
      - {series: 'latencyd_free_bytes{rig="good"}', values: 5000000000x60}
      - {series: 'latencyd_start_timestamp_seconds{rig="good"}', values: -999999x60}
      - {series: 'latencyd_runs_total{rig="good",outcome="complete"}', values: 0+1x60}
      - {series: 'latencyd_last_run_timestamp_seconds{rig="good",screen_source="copy"}', values: 0x60}
      - {series: 'latencyd_last_input_to_screen_seconds{rig="good"}', values: 0.010x50 0.011x10}
      - {series: 'latencyd_last_vrr_coverage_ratio{rig="good"}', values: 0x60}
    promql_expr_test:
      - expr: count by (rig) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{rig="bad"}', value: 9}
