# promtool test rules recording_test.yml
rule_files: [recording.yml]
evaluation_interval: 1m

tests:
  - name: two servers count once, also when one of them goes away
    interval: 1m
    input_series:
      - series: headway_jobs_total{instance="a", source="shop", queue="mail", task="send", outcome="succeeded"}
        values: 9000+180x7 stale
      - series: headway_jobs_total{instance="b", source="shop", queue="mail", task="send", outcome="succeeded"}
        values: 9000+180x10
      - series: headway_jobs_died_total{instance="a", source="shop", queue="mail", task="send"}
        values: 9000+60x7 stale
      - series: headway_jobs_died_total{instance="b", source="shop", queue="mail", task="send"}
        values: 9000+60x10
      - series: headway_job_busy_seconds_total{instance="a", source="shop", queue="mail", task="send"}
        values: 9000+120x7 stale
      - series: headway_job_busy_seconds_total{instance="b", source="shop", queue="mail", task="send"}
        values: 9000+120x10
      - series: headway_job_run_seconds_bucket{instance="a", source="shop", queue="mail", task="send", le="1.0"}
        values: 9000+0x10
      - series: headway_job_run_seconds_bucket{instance="a", source="shop", queue="mail", task="send", le="2.0"}
        values: 9000+60x10
      - series: headway_job_run_seconds_bucket{instance="a", source="shop", queue="mail", task="send", le="+Inf"}
        values: 9000+60x10
      - series: headway_job_wait_seconds_bucket{instance="a", source="shop", queue="mail", task="send", le="1.0"}
        values: 9000+0x10
      - series: headway_job_wait_seconds_bucket{instance="a", source="shop", queue="mail", task="send", le="2.0"}
        values: 9000+60x10
      - series: headway_job_wait_seconds_bucket{instance="a", source="shop", queue="mail", task="send", le="+Inf"}
        values: 9000+60x10
    promql_expr_test:
      - expr: round(task_outcome:headway_jobs:rate5m, 0.01)
        eval_time: 10m
        exp_samples:
          - { labels: '{source="shop", queue="mail", task="send", outcome="succeeded"}', value: 3 }
      - expr: round(task:headway_jobs_died:ratio_rate5m, 0.01)
        eval_time: 10m
        exp_samples:
          - { labels: '{source="shop", queue="mail", task="send"}', value: 0.25 }
      - expr: round(task:headway_job_busy_seconds:rate5m, 0.01)
        eval_time: 10m
        exp_samples:
          - { labels: '{source="shop", queue="mail", task="send"}', value: 2 }
      - expr: round(task:headway_job_run_seconds:p95_5m, 0.01)
        eval_time: 10m
        exp_samples:
          - { labels: '{source="shop", queue="mail", task="send"}', value: 1.95 }
      - expr: round(task:headway_job_wait_seconds:p95_5m, 0.01)
        eval_time: 10m
        exp_samples:
          - { labels: '{source="shop", queue="mail", task="send"}', value: 1.95 }
