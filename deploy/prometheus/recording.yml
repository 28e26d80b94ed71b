# Rates by task, for queries and alerts of your own. Several Headway servers on one store give the
# same totals, so each rule takes the `max by` of them and not their sum.
groups:
  - name: headway-tasks
    rules:
      - record: task_outcome:headway_jobs:rate5m
        expr: max by (source, queue, task, outcome) (rate(headway_jobs_total[5m]))

      - record: task:headway_jobs_died:ratio_rate5m
        expr: >-
          max by (source, queue, task) (rate(headway_jobs_died_total[5m]))
          / ((max by (source, queue, task) (rate(headway_jobs_died_total[5m]))
          + max by (source, queue, task) (rate(headway_jobs_total{outcome="succeeded"}[5m]))) > 0)

      - record: task:headway_job_busy_seconds:rate5m
        expr: max by (source, queue, task) (rate(headway_job_busy_seconds_total[5m]))

      - record: task:headway_job_run_seconds:p95_5m
        expr: >-
          histogram_quantile(0.95,
          max by (source, queue, task, le) (rate(headway_job_run_seconds_bucket[5m])))

      - record: task:headway_job_wait_seconds:p95_5m
        expr: >-
          histogram_quantile(0.95,
          max by (source, queue, task, le) (rate(headway_job_wait_seconds_bucket[5m])))
