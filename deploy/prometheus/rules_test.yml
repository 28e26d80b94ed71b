# promtool test rules rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a critical queue alerts at once, with its cause, and once for two servers
    interval: 1m
    input_series:
      - series: headway_queue_findings{instance="a", source="shop", queue="mail", status="critical", sent="true"}
        values: _ 1 1 stale
      - series: headway_queue_findings{instance="b", source="shop", queue="mail", status="critical", sent="true"}
        values: _ 1 1 stale
      - series: headway_queue_findings{instance="a", source="shop", queue="mail", status="warning", sent="true"}
        values: _ 1 1 stale
      - series: headway_queue_cause{source="shop", queue="mail", cause="dependency"}
        values: _ 1 1 stale
    alert_rule_test:
      - { eval_time: 0m, alertname: HeadwayQueueCritical }
      - eval_time: 1m
        alertname: HeadwayQueueCritical
        exp_alerts:
          - exp_labels: { severity: critical, source: shop, queue: mail }
            exp_annotations:
              summary: The work of shop/mail is not getting done.
              description: The cause is dependency. Headway's overview says what to do.
      - { eval_time: 2m, alertname: HeadwayQueueWarning }
      - { eval_time: 3m, alertname: HeadwayQueueCritical }

  - name: a warning must last
    interval: 1m
    input_series:
      - series: headway_queue_findings{source="shop", queue="sms", status="warning", sent="true"}
        values: 1 stale 1 1
    alert_rule_test:
      - { eval_time: 2m, alertname: HeadwayQueueWarning }
      - eval_time: 3m
        alertname: HeadwayQueueWarning
        exp_alerts:
          - exp_labels: { severity: warning, source: shop, queue: sms }
            exp_annotations:
              summary: shop/sms needs a look.
              description: Headway's overview says what to do.

  - name: a huge backlog that drains wakes nobody, and nor does a finding that is only shown
    interval: 1m
    input_series:
      - series: headway_queue_jobs{source="shop", queue="mail", state="pending"}
        values: 50000-5000x9
      - series: headway_queue_status{source="shop", queue="mail", status="ok"}
        values: 1x9
      - series: headway_queue_status{source="shop", queue="mail", status="critical"}
        values: 0x9
      - series: headway_queue_status{source="shop", queue="sms", status="warning"}
        values: 1x9
      - series: headway_queue_findings{source="shop", queue="sms", status="warning", sent="false"}
        values: 1x9
      - series: up{job="headway"}
        values: 1x9
    promql_expr_test:
      - { eval_time: 9m, expr: ALERTS, exp_samples: [] }

  - name: crons
    interval: 1m
    input_series:
      - series: headway_cron_status{cron="nightly", status="critical"}
        values: 1 1
      - series: headway_cron_cause{cron="nightly", cause="killed"}
        values: 1 1
      - series: headway_cron_status{cron="hourly", status="unknown"}
        values: 1 1
      - series: headway_cron_cause{cron="hourly", cause="unreadable"}
        values: 1 1
    alert_rule_test:
      - eval_time: 0m
        alertname: HeadwayCronCritical
        exp_alerts:
          - exp_labels: { severity: critical, cron: nightly }
            exp_annotations:
              summary: The cron nightly is not succeeding.
              description: The cause is killed. Headway's overview says what to do.
      - eval_time: 1m
        alertname: HeadwayCronWarning
        exp_alerts:
          - exp_labels: { severity: warning, cron: hourly }
            exp_annotations:
              summary: The cron hourly needs a look.
              description: The cause is unreadable. Headway's overview says what to do.

  - name: a source that stays unreadable
    interval: 1m
    input_series:
      - series: headway_source_up{source="shop", kind="celery"}
        values: 0 1 0 0 0
    alert_rule_test:
      - { eval_time: 3m, alertname: HeadwaySourceUnreadable }
      - eval_time: 4m
        alertname: HeadwaySourceUnreadable
        exp_alerts:
          - exp_labels: { severity: critical, source: shop }
            exp_annotations:
              summary: Headway cannot read shop, so the state of its queues is unknown.

  - name: a queue that is unknown alerts by itself only while its source is up
    interval: 1m
    input_series:
      - series: headway_source_up{source="shop", kind="rabbitmq"}
        values: 1 1 1 0 0 0
      - series: headway_queue_status{source="shop", queue="mail", status="unknown"}
        values: 1x5
      - series: headway_queue_status{source="shop", queue="sms", status="unknown"}
        values: 0 0 0 1 1 1
    alert_rule_test:
      - { eval_time: 1m, alertname: HeadwayQueueUnknown }
      - eval_time: 2m
        alertname: HeadwayQueueUnknown
        exp_alerts:
          - exp_labels: { severity: critical, source: shop, queue: mail }
            exp_annotations:
              summary: Headway cannot read shop/mail, although its source answers.
      - { eval_time: 5m, alertname: HeadwayQueueUnknown }

  - name: one server of two may be down, but not both
    interval: 1m
    input_series:
      - series: up{job="headway", instance="a"}
        values: 0x7
      - series: up{job="headway", instance="b"}
        values: 1 1 1 1 0 0 0 0
    alert_rule_test:
      - { eval_time: 3m, alertname: HeadwayDown }
      - eval_time: 6m
        alertname: HeadwayDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No Headway server answers, so nothing watches the queues and crons.

  - name: a server whose loops fail
    interval: 1m
    input_series:
      - series: headway_healthy{instance="a"}
        values: 0 0 0
    alert_rule_test:
      - eval_time: 2m
        alertname: HeadwayUnhealthy
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: A loop or the store of Headway at a fails; see its log.

  - name: alerts that stay in the outbox, and later one that is given up
    interval: 1m
    input_series:
      - series: headway_outbox_messages{state="pending"}
        values: 0 2x12 0x10
      - series: headway_outbox_messages{state="failed"}
        values: 3x19 4x4
    alert_rule_test:
      - { eval_time: 5m, alertname: HeadwayAlertsNotDelivered }
      - eval_time: 12m
        alertname: HeadwayAlertsNotDelivered
        exp_alerts: &undelivered
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Headway's own alerts are not reaching a channel; see its incidents.
      - { eval_time: 17m, alertname: HeadwayAlertsNotDelivered }
      - { eval_time: 22m, alertname: HeadwayAlertsNotDelivered, exp_alerts: *undelivered }

  - name: a scheduler that dies is one alert, and later two of it run
    interval: 1m
    input_series:
      - series: headway_scheduler_cause{scheduler="beat", cause="scheduler_silent", sent="false"}
        values: 1 1 stale
      - series: headway_scheduler_cause{scheduler="beat", cause="scheduler_silent", sent="true"}
        values: _ _ 1 1 stale
      - series: headway_scheduler_cause{scheduler="beat", cause="scheduler_doubled", sent="true"}
        values: _ _ _ _ 1 1
      - series: headway_cron_status{cron="digest", status="critical"}
        values: 0 0 1 1 0 0
      - series: headway_cron_withheld{cron="digest"}
        values: 0 0 1 1 0 0
    alert_rule_test:
      - { eval_time: 1m, alertname: HeadwaySchedulerSilent }
      - { eval_time: 3m, alertname: HeadwayCronCritical }
      - eval_time: 3m
        alertname: HeadwaySchedulerSilent
        exp_alerts:
          - exp_labels: { severity: critical, scheduler: beat }
            exp_annotations:
              summary: The scheduler beat is not sending its tasks.
              description: Headway's overview says whether it is frozen or gone, and what it has missed.
      - eval_time: 5m
        alertname: HeadwaySchedulerDoubled
        exp_alerts:
          - exp_labels: { severity: warning, scheduler: beat }
            exp_annotations:
              summary: Several processes of the scheduler beat send the same slots.
              description: Its tasks run more than once. Stop all but one.
