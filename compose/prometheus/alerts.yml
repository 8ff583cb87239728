# One alert for each finding of `dueline doctor`, and four for the nodes themselves. They need signals.yml.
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

      - alert: DuelineFindingsUnavailable
        expr: (max(up{job="dueline-findings"}) or vector(0)) < 1 and on () max(dueline_ready) > 0
        for: 5m
        labels: { severity: critical, code: findings_unavailable }
        annotations:
          summary: No node serves its findings, so no alert about schedules can begin or end
          runbook_url: docs/runbook.md#findings_unavailable

  # Each of these fires while `doctor` has the finding, and ends when it is over.
  - name: dueline-findings
    rules:
      - alert: DuelineGeneratorLate
        expr: dueline:findings{code="generator_late"} > 0
        labels: { severity: critical, code: generator_late }
        annotations:
          summary: Due times in {{ $labels.namespace }} are noticed late, or not until too late
          runbook_url: docs/runbook.md#generator_late

      - alert: DuelinePublishLate
        expr: dueline:findings{code="publish_late"} > 0
        labels: { severity: critical, code: publish_late }
        annotations:
          summary: Starts in {{ $labels.namespace }} reach the broker late, or not at all
          runbook_url: docs/runbook.md#publish_late

      - alert: DuelineSlowCompletions
        expr: dueline:findings{code="slow_completions"} > 0 or dueline_verdict_wait_seconds > 60
        labels: { severity: warning, code: slow_completions }
        annotations:
          summary: Starts in {{ or $labels.namespace "any namespace" }} wait or are dropped because completions arrive late
          runbook_url: docs/runbook.md#slow_completions

      # A minute is enough to restart a worker.
      - alert: DuelineNoConsumers
        expr: dueline:findings{code="no_consumers"} > 0
        for: 1m
        labels: { severity: critical, code: no_consumers }
        annotations:
          summary: Starts in {{ $labels.namespace }} wait in a queue that no worker reads
          runbook_url: docs/runbook.md#no_consumers

      - alert: DuelineStartVanished
        expr: dueline:findings{code="start_vanished"} > 0
        for: 1m
        labels: { severity: warning, code: start_vanished }
        annotations:
          summary: A start in {{ $labels.namespace }} has left its queue, and no worker has reported on it
          runbook_url: docs/runbook.md#start_vanished

      - alert: DuelineSlowPickup
        expr: dueline:findings{code="slow_pickup"} > 0
        labels: { severity: warning, code: slow_pickup }
        annotations:
          summary: Starts in {{ $labels.namespace }} are dropped while they wait for a free worker
          runbook_url: docs/runbook.md#slow_pickup

      - alert: DuelineRunOpenTooLong
        expr: dueline:findings{code="run_open_too_long"} > 0
        labels: { severity: warning, code: run_open_too_long }
        annotations:
          summary: A run in {{ $labels.namespace }} has been open for far longer than usual
          runbook_url: docs/runbook.md#run_open_too_long

      - alert: DuelineBackfillHoldsSlot
        expr: dueline:findings{code="backfill_holds_slot"} > 0
        labels: { severity: warning, code: backfill_holds_slot }
        annotations:
          summary: Regular starts in {{ $labels.namespace }} are skipped while a backfill runs
          runbook_url: docs/runbook.md#backfill_holds_slot

      - alert: DuelineJobOutlastsInterval
        expr: dueline:findings{code="job_outlasts_interval"} > 0
        labels: { severity: warning, code: job_outlasts_interval }
        annotations:
          summary: A job in {{ $labels.namespace }} takes longer than the time between its starts
          runbook_url: docs/runbook.md#job_outlasts_interval

      - alert: DuelineBufferOverruns
        expr: dueline:findings{code="buffer_overruns"} > 0
        labels: { severity: critical, code: buffer_overruns }
        annotations:
          summary: Starts in {{ $labels.namespace }} are dropped at a full buffer
          runbook_url: docs/runbook.md#buffer_overruns

      - alert: DuelineFailingRuns
        expr: dueline:findings{code="failing_runs"} > 0
        labels: { severity: warning, code: failing_runs }
        annotations:
          summary: A schedule in {{ $labels.namespace }} has failed, and has not succeeded since
          runbook_url: docs/runbook.md#failing_runs

      - alert: DuelineMissedRuns
        expr: dueline:findings{code="missed_runs"} > 0
        labels: { severity: warning, code: missed_runs }
        annotations:
          summary: A schedule in {{ $labels.namespace }} has missed a run, and has not succeeded since
          runbook_url: docs/runbook.md#missed_runs

      # A violation also fires once if it is over before the next scrape.
      - alert: DuelineDeadlinesBreached
        expr: |
          max by (namespace) (
            dueline:findings{code="deadlines_breached"} or dueline_findings{code="deadlines_breached"}
          ) > 0
        labels: { severity: critical, code: deadlines_breached }
        annotations:
          summary: A deadline in {{ $labels.namespace }} was breached
          runbook_url: docs/runbook.md#deadlines_breached

      - alert: DuelineUpstreamCycle
        expr: dueline:findings{code="upstream_cycle"} > 0
        for: 1m
        labels: { severity: warning, code: upstream_cycle }
        annotations:
          summary: Schedules in {{ $labels.namespace }} wait for each other in a cycle
          runbook_url: docs/runbook.md#upstream_cycle

      - alert: DuelineUnknownUpstream
        expr: dueline:findings{code="unknown_upstream"} > 0
        for: 1m
        labels: { severity: warning, code: unknown_upstream }
        annotations:
          summary: A schedule in {{ $labels.namespace }} waits for an upstream that cannot succeed
          runbook_url: docs/runbook.md#unknown_upstream

      - alert: DuelineUnknownPool
        expr: dueline:findings{code="unknown_pool"} > 0
        for: 1m
        labels: { severity: warning, code: unknown_pool }
        annotations:
          summary: A schedule in {{ $labels.namespace }} names a pool that was never put, so its starts wait
          runbook_url: docs/runbook.md#unknown_pool

      # The pool's own metric names it. The finding adds a shorter wait that costs due times.
      - alert: DuelinePoolFull
        expr: |
          max by (namespace, pool) (dueline_pool_oldest_wait_seconds) > 3600
          or on (namespace) dueline:findings{code="pool_full"} > 0
        labels: { severity: warning, code: pool_full }
        annotations:
          summary: '{{ or $labels.pool "A pool" }} in {{ $labels.namespace }} stays full, and starts wait for it'
          runbook_url: docs/runbook.md#pool_full

      - alert: DuelineLongWindow
        expr: dueline:findings{code="in_window"} > 0
        labels: { severity: warning, code: in_window }
        annotations:
          summary: A maintenance window in {{ $labels.namespace }} has been in force for over a week
          runbook_url: docs/runbook.md#in_window

      - alert: DuelineBlockedDependants
        expr: dueline:findings{code="blocked_dependants"} > 0
        labels: { severity: warning, code: blocked_dependants }
        annotations:
          summary: A run in {{ $labels.namespace }} holds up schedules that wait for it
          runbook_url: docs/runbook.md#blocked_dependants

      - alert: DuelineLongPause
        expr: dueline:findings{code="long_pause"} > 0
        labels: { severity: warning, code: long_pause }
        annotations:
          summary: A schedule in {{ $labels.namespace }} has been paused for over a day
          runbook_url: docs/runbook.md#long_pause

      # A minute is enough for a database to restart, and the logs wait meanwhile.
      - alert: DuelineLogsUnavailable
        expr: dueline:findings{code="logs_unavailable"} > 0
        for: 1m
        labels: { severity: warning, code: logs_unavailable }
        annotations:
          summary: A node cannot store jobs' logs
          runbook_url: docs/runbook.md#logs_unavailable

      - alert: DuelineDeadLetters
        expr: dueline:findings{code="dead_letters"} > 0
        labels: { severity: warning, code: dead_letters }
        annotations:
          summary: Messages were set aside in dueline.dead
          runbook_url: docs/runbook.md#dead_letters
