# One alert for each finding of `dueline doctor`, and three for the node itself. They need signals.yml.
# Metrics name a namespace at most: `dueline doctor` names the schedules.
groups:
  - name: dueline-nodes
    rules:
      - alert: DuelineNodeDown
        expr: up{job="dueline"} < 1 or absent(up{job="dueline"})
        for: 1m
        labels: { severity: critical, code: node_down }
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.instance "any node" }}
          runbook_url: docs/runbook.md#node_down

      - alert: DuelineNodeNotReady
        expr: dueline_ready < 1
        for: 1m
        labels: { severity: critical, code: node_not_ready }
        annotations:
          summary: The node {{ $labels.instance }} takes no commands, and its /readyz says why
          runbook_url: docs/runbook.md#node_not_ready

      - alert: DuelineActorRestarts
        expr: sum by (actor) (dueline:counted:10m{metric="dueline_actor_restarts_total"}) > 0
        labels: { severity: warning, code: actor_restarts }
        annotations:
          summary: The {{ $labels.actor }} actor failed and was restarted
          runbook_url: docs/runbook.md#actor_restarts

      - alert: DuelineWrongClock
        expr: dueline_clock_trusted < 1
        for: 2m
        labels: { severity: critical, code: wrong_clock }
        annotations:
          summary: The node {{ $labels.instance }} cannot trust the time, so it serves no shards
          runbook_url: docs/runbook.md#wrong_clock

      - alert: DuelineUnownedShard
        expr: max(dueline_shards) - sum(dueline_shards_owned) > 0
        for: 1m
        labels: { severity: critical, code: unowned_shard }
        annotations:
          summary: No node serves {{ $value }} of the shards, so their schedules do not run
          runbook_url: docs/runbook.md#unowned_shard

      - alert: DuelineCursorInFuture
        expr: max(dueline_cursor_ahead_seconds) > 60
        for: 2m
        labels: { severity: critical, code: cursor_in_future }
        annotations:
          summary: A schedule's cursor is {{ $value | humanizeDuration }} ahead of the clock
          runbook_url: docs/runbook.md#cursor_in_future

      - alert: DuelineDeadLetters
        expr: sum(dueline:counted:10m{metric="dueline_dead_letters_total"}) > 0
        labels: { severity: warning, code: dead_letters }
        annotations:
          summary: Messages were set aside in dueline.dead
          runbook_url: docs/runbook.md#dead_letters

  - name: dueline-lateness
    rules:
      - alert: DuelineGeneratorLate
        expr: |
          max by (namespace) (
            dueline:seconds:p90_10m{metric="schedule_generate_latency"} > 5
            or on (namespace) sum by (namespace) (
              dueline:counted:10m{metric="schedule_missed_catchup_window_total", reason="not_buffered"}
            ) > 0
          )
        labels: { severity: critical, code: generator_late }
        annotations:
          summary: Due times in {{ $labels.namespace }} are noticed late, or not until too late
          runbook_url: docs/runbook.md#generator_late

      # Action delay includes the generator's lateness and the callback's, so it counts only by itself.
      - alert: DuelinePublishLate
        expr: |
          max by (namespace) (
            (
              dueline:seconds:p90_10m{metric="schedule_action_delay"} > 5
              unless on (namespace) dueline:seconds:p90_10m{metric=~"schedule_(generate|callback)_latency"} > 5
            )
            or on (namespace) sum by (namespace) (
              dueline:counted:10m{metric="schedule_missed_catchup_window_total", action_running="false"}
            ) > 0
            or on (namespace) sum by (namespace) (dueline:counted:10m{metric="schedule_action_errors_total"}) >= 5
          )
        labels: { severity: critical, code: publish_late }
        annotations:
          summary: Starts in {{ $labels.namespace }} reach the broker late, or not at all
          runbook_url: docs/runbook.md#publish_late

      - alert: DuelineSlowCompletions
        expr: |
          max by (namespace) (
            dueline:seconds:p90_10m{metric="schedule_callback_latency"} > 5
            and on (namespace) (
              dueline:counted:10m{metric="schedule_overlap_skipped_total"} > 0
              or dueline:counted:10m{metric="schedule_missed_catchup_window_total", reason="buffer_expired"} > 0
            )
          )
          or dueline_verdict_wait_seconds > 60
        labels: { severity: warning, code: slow_completions }
        annotations:
          summary: Starts in {{ or $labels.namespace "any namespace" }} wait or are dropped because completions arrive late
          runbook_url: docs/runbook.md#slow_completions

      - alert: DuelineJobOutlastsInterval
        expr: |
          max by (namespace) (
            (
              (
                dueline:seconds:p90_10m{metric="schedule_action_e2e_delay"} > 5
                unless on (namespace) dueline:seconds:p90_10m{metric="schedule_action_delay"} > 5
              )
              or on (namespace) sum by (namespace) (dueline:counted:10m{metric="schedule_overlap_skipped_total"}) >= 5
              or on (namespace) sum by (namespace) (
                dueline:counted:10m{metric="schedule_missed_catchup_window_total", action_running="true"}
              ) > 0
            )
            unless on (namespace) dueline:seconds:p90_10m{metric="schedule_callback_latency"} > 5
            unless on (namespace) dueline:counted:10m{metric="dueline_skipped_for_backfill_total"} > 0
          )
        labels: { severity: warning, code: job_outlasts_interval }
        annotations:
          summary: Starts in {{ $labels.namespace }} wait or are dropped because the last run is still open
          runbook_url: docs/runbook.md#job_outlasts_interval

      - alert: DuelineBackfillHoldsSlot
        expr: sum by (namespace) (dueline:counted:10m{metric="dueline_skipped_for_backfill_total"}) > 0
        labels: { severity: warning, code: backfill_holds_slot }
        annotations:
          summary: Regular starts in {{ $labels.namespace }} are skipped while a backfill runs
          runbook_url: docs/runbook.md#backfill_holds_slot

      - alert: DuelineBufferOverruns
        expr: sum by (namespace) (dueline:counted:10m{metric="schedule_buffer_overruns_total"}) > 0
        labels: { severity: critical, code: buffer_overruns }
        annotations:
          summary: Starts in {{ $labels.namespace }} are dropped at a full buffer
          runbook_url: docs/runbook.md#buffer_overruns

  - name: dueline-runs
    rules:
      # Only the doctor reads the queues, so only it can tell these two apart for certain. A worker that never
      # sends `started` leaves its run queued until it ends: set both limits above the longest such job.
      - alert: DuelineNoConsumers
        expr: max(dueline_oldest_queued_start_age_seconds) > 60
        for: 1m
        labels: { severity: critical, code: no_consumers }
        annotations:
          summary: A start has waited {{ $value | humanizeDuration }} for a worker
          runbook_url: docs/runbook.md#no_consumers

      - alert: DuelineStartVanished
        expr: |
          max(dueline_oldest_queued_start_age_seconds) > 900
          and on () max(dueline:seconds:p90_10m{metric="schedule_pickup_latency"}) < 60
        for: 1m
        labels: { severity: warning, code: start_vanished }
        annotations:
          summary: A start has been queued for {{ $value | humanizeDuration }} while workers take later ones
          runbook_url: docs/runbook.md#start_vanished

      - alert: DuelineSlowPickup
        expr: max by (namespace) (dueline:seconds:p90_10m{metric="schedule_pickup_latency"}) > 5
        labels: { severity: warning, code: slow_pickup }
        annotations:
          summary: Starts in {{ $labels.namespace }} wait {{ $value | humanizeDuration }} for a free worker
          runbook_url: docs/runbook.md#slow_pickup

      - alert: DuelineRunOpenTooLong
        expr: max(dueline_oldest_running_age_seconds) > 21600
        labels: { severity: warning, code: run_open_too_long }
        annotations:
          summary: A run has been open for {{ $value | humanizeDuration }}
          runbook_url: docs/runbook.md#run_open_too_long

      - alert: DuelineFailingRuns
        expr: |
          sum by (namespace) (dueline:counted:10m{metric="schedule_runs_total", state=~"failed|timed_out|lost"}) > 0
        labels: { severity: warning, code: failing_runs }
        annotations:
          summary: Runs in {{ $labels.namespace }} failed, timed out or were lost
          runbook_url: docs/runbook.md#failing_runs

      - alert: DuelineDeadlinesBreached
        expr: sum by (namespace, violation_type) (dueline:counted:10m{metric="schedule_sla_violations_total"}) > 0
        labels: { severity: critical, code: deadlines_breached }
        annotations:
          summary: A deadline in {{ $labels.namespace }} was breached ({{ $labels.violation_type }})
          runbook_url: docs/runbook.md#deadlines_breached
