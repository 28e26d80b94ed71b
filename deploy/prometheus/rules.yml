# Alert rules for Headway's metrics. The verdicts follow each queue's baseline and limits, so no
# rule here has a threshold. A finding that Headway only shows (sent="false") raises no alert.
# The rules expect the scrape job to be named "headway".
#
# Each rule on a queue or cron aggregates with `max by`: several Headway servers on one store give
# one alert, and a change of cause does not restart it.
groups:
  - name: headway-work
    rules:
      - alert: HeadwayQueueCritical
        expr: max by (source, queue) (headway_queue_findings{status="critical", sent="true"})
        labels:
          severity: critical
        annotations:
          summary: "The work of {{ $labels.source }}/{{ $labels.queue }} is not getting done."
          description: &queue_cause >-
            {{ with printf "headway_queue_cause{source=%q, queue=%q}" $labels.source $labels.queue | query -}}
            The cause is {{ . | first | label "cause" }}. {{ end }}Headway's overview says what to do.

      - alert: HeadwayQueueWarning
        expr: >-
          max by (source, queue) (headway_queue_findings{status="warning", sent="true"})
          unless max by (source, queue) (headway_queue_findings{status="critical", sent="true"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }}/{{ $labels.queue }} needs a look."
          description: *queue_cause

      - alert: HeadwayCronCritical
        expr: max by (cron) (headway_cron_status{status="critical"}) == 1 unless on (cron) headway_cron_withheld == 1
        labels:
          severity: critical
        annotations:
          summary: "The cron {{ $labels.cron }} is not succeeding."
          description: &cron_cause >-
            {{ with printf "headway_cron_cause{cron=%q}" $labels.cron | query -}}
            The cause is {{ . | first | label "cause" }}. {{ end }}Headway's overview says what to do.

      - alert: HeadwayCronWarning
        expr: max by (cron) (headway_cron_status{status=~"warning|unknown"}) == 1 unless on (cron) headway_cron_withheld == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The cron {{ $labels.cron }} needs a look."
          description: *cron_cause

      - alert: HeadwaySchedulerSilent
        expr: max by (scheduler) (headway_scheduler_cause{cause="scheduler_silent", sent="true"}) == 1
        labels:
          severity: critical
        annotations:
          summary: "The scheduler {{ $labels.scheduler }} is not sending its tasks."
          description: "Headway's overview says whether it is frozen or gone, and what it has missed."

      - alert: HeadwaySchedulerDoubled
        expr: max by (scheduler) (headway_scheduler_cause{cause="scheduler_doubled"}) == 1
        labels:
          severity: warning
        annotations:
          summary: "Several processes of the scheduler {{ $labels.scheduler }} send the same slots."
          description: "Its tasks run more than once. Stop all but one."

      - alert: HeadwaySourceUnreadable
        expr: max by (source) (headway_source_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Headway cannot read {{ $labels.source }}, so the state of its queues is unknown."

      - alert: HeadwayQueueUnknown
        expr: >-
          max by (source, queue) (headway_queue_status{status="unknown"}) == 1
          and on (source) max by (source) (headway_source_up) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Headway cannot read {{ $labels.source }}/{{ $labels.queue }}, although its source answers."

  - name: headway-itself
    rules:
      - alert: HeadwayDown
        expr: absent(up{job="headway"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No Headway server answers, so nothing watches the queues and crons."

      - alert: HeadwayUnhealthy
        expr: headway_healthy == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A loop or the store of Headway at {{ $labels.instance }} fails; see its log."

      - alert: HeadwayAlertsNotDelivered
        expr: >-
          max(min_over_time(headway_outbox_messages{state="pending"}[10m])) > 0
          or max(delta(headway_outbox_messages{state="failed"}[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Headway's own alerts are not reaching a channel; see its incidents."
