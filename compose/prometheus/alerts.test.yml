# promtool test rules alerts.test.yml
# Each case lists every alert that fires, so it also shows that all the others stay silent.
rule_files: [signals.yml, alerts.yml]
group_eval_order: [dueline-signals, dueline-nodes, dueline-lateness, dueline-runs]
tests:
  - name: a healthy system is silent, whatever happened long ago
    interval: 1m
    input_series:
      - &up { series: 'up{job="dueline"}', values: 1x20 }
      - { series: 'dueline_ready{job="dueline"}', values: 1x20 }
      - { series: 'dueline_shards{job="dueline"}', values: 16x20 }
      - { series: 'dueline_shards_owned{job="dueline", instance="1"}', values: 8x20 }
      - { series: 'dueline_shards_owned{job="dueline", instance="2"}', values: 8x20 }
      - { series: 'dueline_cursor_ahead_seconds{job="dueline"}', values: 1x20 }
      - { series: 'dueline_oldest_queued_start_age_seconds{job="dueline"}', values: 3x20 }
      - { series: 'dueline_oldest_running_age_seconds{job="dueline"}', values: 3600x20 }
      - { series: 'dueline_actor_restarts_total{job="dueline"}', values: 2x20 }
      - { series: 'dueline_dead_letters_total{job="dueline"}', values: 2x20 }
      - { series: 'schedule_runs_total{job="dueline", namespace="a", state="succeeded"}', values: 0+9x20 }
      - { series: 'schedule_runs_total{job="dueline", namespace="a", state="failed"}', values: 7x20 }
      - { series: 'schedule_sla_violations_total{job="dueline", namespace="a"}', values: 7x20 }
      - { series: 'schedule_buffer_overruns_total{job="dueline", namespace="a"}', values: 7x20 }
      - { series: 'dueline_skipped_for_backfill_total{job="dueline", namespace="a"}', values: 7x20 }
      - { series: 'schedule_missed_catchup_window_total{job="dueline", namespace="a", reason="not_buffered"}', values: 7x20 }
      - { series: 'schedule_action_errors_total{job="dueline", namespace="a"}', values: 0x10 1x10 }
      - &generate_quick_1 { series: 'schedule_generate_latency_bucket{job="dueline", namespace="a", le="1.0"}', values: 0+1x20 }
      - &generate_quick_2 { series: 'schedule_generate_latency_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
      - &delay_quick_1 { series: 'schedule_action_delay_bucket{job="dueline", namespace="a", le="1.0"}', values: 0+1x20 }
      - &delay_quick_2 { series: 'schedule_action_delay_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
      - { series: 'schedule_action_e2e_delay_bucket{job="dueline", namespace="a", le="1.0"}', values: 0+1x20 }
      - { series: 'schedule_action_e2e_delay_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
      - &callback_quick_1 { series: 'schedule_callback_latency_bucket{job="dueline", namespace="a", le="1.0"}', values: 0+1x20 }
      - &callback_quick_2 { series: 'schedule_callback_latency_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
      - &pickup_quick_1 { series: 'schedule_pickup_latency_bucket{job="dueline", namespace="a", le="1.0"}', values: 0+1x20 }
      - &pickup_quick_2 { series: 'schedule_pickup_latency_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
    promql_expr_test:
      - { expr: &firing 'count by (code) (ALERTS{alertstate="firing"})', eval_time: 12m, exp_samples: [] }

  - name: a node that is down for a moment, and then for good
    interval: 1m
    input_series:
      - { series: 'up{job="dueline"}', values: 1 1 0 1 1 0x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - { expr: *firing, eval_time: 3m, exp_samples: [] }
      - { expr: *firing, eval_time: 7m, exp_samples: [{ labels: '{code="node_down"}', value: 1 }] }

  - name: no node is configured
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="node_down"}', value: 1 }] }

  - name: a node that is unready for a moment, and then for good
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_ready{job="dueline"}', values: 1 1 0 1 1 0x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - { expr: *firing, eval_time: 7m, exp_samples: [{ labels: '{code="node_not_ready"}', value: 1 }] }

  - name: a takeover, and then a shard that nobody takes
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_shards{job="dueline"}', values: 16x20 }
      - { series: 'dueline_shards_owned{job="dueline"}', values: 16 16 8 16 16 15x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - { expr: *firing, eval_time: 7m, exp_samples: [{ labels: '{code="unowned_shard"}', value: 1 }] }

  - name: an actor restarts, and the alert ends by itself
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_actor_restarts_total{job="dueline"}', values: 0x4 1x15 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [{ labels: '{code="actor_restarts"}', value: 1 }] }
      - { expr: *firing, eval_time: 16m, exp_samples: [] }

  - name: a clock that stays in doubt, though not one that settles
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_clock_trusted{job="dueline"}', values: 1 1 0 1x5 0x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - { expr: *firing, eval_time: 14m, exp_samples: [{ labels: '{code="wrong_clock"}', value: 1 }] }

  - name: verdicts that go on waiting, though not for one lease
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_verdict_wait_seconds{job="dueline"}', values: 0 10 10 0 0+60x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [] }
      - { expr: *firing, eval_time: 10m, exp_samples: [{ labels: '{code="slow_completions"}', value: 1 }] }

  - name: a cursor in the future
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_cursor_ahead_seconds{job="dueline"}', values: 3600x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="cursor_in_future"}', value: 1 }] }

  - name: a dead letter
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_dead_letters_total{job="dueline"}', values: 0x10 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="dead_letters"}', value: 1 }] }

  - name: a late generator is not blamed on the publish
    interval: 1m
    input_series:
      - *up
      - { series: 'schedule_generate_latency_bucket{job="dueline", namespace="a", le="10.0"}', values: 0x20 }
      - { series: 'schedule_generate_latency_bucket{job="dueline", namespace="a", le="30.0"}', values: 0+1x20 }
      - { series: 'schedule_generate_latency_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
      - &delay_slow_1 { series: 'schedule_action_delay_bucket{job="dueline", namespace="a", le="10.0"}', values: 0x20 }
      - &delay_slow_2 { series: 'schedule_action_delay_bucket{job="dueline", namespace="a", le="30.0"}', values: 0+1x20 }
      - &delay_slow_3 { series: 'schedule_action_delay_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
      - &e2e_slow_1 { series: 'schedule_action_e2e_delay_bucket{job="dueline", namespace="a", le="10.0"}', values: 0x20 }
      - &e2e_slow_2 { series: 'schedule_action_e2e_delay_bucket{job="dueline", namespace="a", le="30.0"}', values: 0+1x20 }
      - &e2e_slow_3 { series: 'schedule_action_e2e_delay_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="generator_late"}', value: 1 }] }

  - name: a time that was never buffered
    interval: 1m
    input_series:
      - *up
      - { series: 'schedule_missed_catchup_window_total{job="dueline", namespace="a", reason="not_buffered"}', values: 0x10 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="generator_late"}', value: 1 }] }

  - name: action delay by itself
    interval: 1m
    input_series:
      - *up
      - *generate_quick_1
      - *generate_quick_2
      - *callback_quick_1
      - *callback_quick_2
      - *delay_slow_1
      - *delay_slow_2
      - *delay_slow_3
      - *e2e_slow_1
      - *e2e_slow_2
      - *e2e_slow_3
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="publish_late"}', value: 1 }] }

  - name: an expiry with nothing running
    interval: 1m
    input_series:
      - *up
      - { series: 'schedule_missed_catchup_window_total{job="dueline", namespace="a", reason="buffer_expired", action_running="false"}', values: 0x10 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="publish_late"}', value: 1 }] }

  - name: publishes that keep failing
    interval: 1m
    input_series:
      - *up
      - { series: 'schedule_action_errors_total{job="dueline", namespace="a"}', values: 0+1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="publish_late"}', value: 1 }] }

  - name: skips with slow completions leave the job innocent
    interval: 1m
    input_series:
      - *up
      - &callback_slow_1 { series: 'schedule_callback_latency_bucket{job="dueline", namespace="a", le="10.0"}', values: 0x20 }
      - &callback_slow_2 { series: 'schedule_callback_latency_bucket{job="dueline", namespace="a", le="30.0"}', values: 0+1x20 }
      - &callback_slow_3 { series: 'schedule_callback_latency_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
      - *delay_slow_1
      - *delay_slow_2
      - *delay_slow_3
      - &skips { series: 'schedule_overlap_skipped_total{job="dueline", namespace="a"}', values: 0+1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="slow_completions"}', value: 1 }] }

  - name: so do expiries
    interval: 1m
    input_series:
      - *up
      - *callback_slow_1
      - *callback_slow_2
      - *callback_slow_3
      - &expired_behind_a_run { series: 'schedule_missed_catchup_window_total{job="dueline", namespace="a", reason="buffer_expired", action_running="true"}', values: 0x10 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="slow_completions"}', value: 1 }] }

  - name: slow completions that cost no start
    interval: 1m
    input_series:
      - *up
      - *callback_slow_1
      - *callback_slow_2
      - *callback_slow_3
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [] }

  - name: skips with prompt completions
    interval: 1m
    input_series:
      - *up
      - *callback_quick_1
      - *callback_quick_2
      - *skips
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - { expr: *firing, eval_time: 5m, exp_samples: [{ labels: '{code="job_outlasts_interval"}', value: 1 }] }

  - name: another namespace's slow completions are no excuse
    interval: 1m
    input_series:
      - *up
      - { series: 'schedule_callback_latency_bucket{job="dueline", namespace="b", le="10.0"}', values: 0x20 }
      - { series: 'schedule_callback_latency_bucket{job="dueline", namespace="b", le="30.0"}', values: 0+1x20 }
      - { series: 'schedule_callback_latency_bucket{job="dueline", namespace="b", le="+Inf"}', values: 0+1x20 }
      - *skips
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="job_outlasts_interval"}', value: 1 }] }

  - name: end-to-end delay without action delay
    interval: 1m
    input_series:
      - *up
      - *delay_quick_1
      - *delay_quick_2
      - *e2e_slow_1
      - *e2e_slow_2
      - *e2e_slow_3
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="job_outlasts_interval"}', value: 1 }] }

  - name: an expiry behind a run
    interval: 1m
    input_series:
      - *up
      - *expired_behind_a_run
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="job_outlasts_interval"}', value: 1 }] }

  - name: skips behind a backfill
    interval: 1m
    input_series:
      - *up
      - *skips
      - { series: 'dueline_skipped_for_backfill_total{job="dueline", namespace="a"}', values: 0+1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="backfill_holds_slot"}', value: 1 }] }

  - name: a full buffer
    interval: 1m
    input_series:
      - *up
      - { series: 'schedule_buffer_overruns_total{job="dueline", namespace="a"}', values: 0x10 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="buffer_overruns"}', value: 1 }] }

  - name: no worker takes anything
    interval: 1m
    input_series:
      - *up
      - &queued { series: 'dueline_oldest_queued_start_age_seconds{job="dueline"}', values: 0+60x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - { expr: *firing, eval_time: 18m, exp_samples: [{ labels: '{code="no_consumers"}', value: 1 }] }

  - name: workers are far behind
    interval: 1m
    input_series:
      - *up
      - *queued
      - { series: 'schedule_pickup_latency_bucket{job="dueline", namespace="a", le="60.0"}', values: 0x20 }
      - { series: 'schedule_pickup_latency_bucket{job="dueline", namespace="a", le="300.0"}', values: 0+1x20 }
      - { series: 'schedule_pickup_latency_bucket{job="dueline", namespace="a", le="+Inf"}', values: 0+1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 18m, exp_samples: [{ labels: '{code="no_consumers"}', value: 1 }, { labels: '{code="slow_pickup"}', value: 1 }] }

  - name: workers take every start but one
    interval: 1m
    input_series:
      - *up
      - *queued
      - *pickup_quick_1
      - *pickup_quick_2
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="no_consumers"}', value: 1 }] }
      - { expr: *firing, eval_time: 18m, exp_samples: [{ labels: '{code="no_consumers"}', value: 1 }, { labels: '{code="start_vanished"}', value: 1 }] }

  - name: a run of seven hours
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_oldest_running_age_seconds{job="dueline"}', values: 25200x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="run_open_too_long"}', value: 1 }] }

  - name: a lost run
    interval: 1m
    input_series:
      - *up
      - { series: 'schedule_runs_total{job="dueline", namespace="a", state="lost"}', values: 0x10 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="failing_runs"}', value: 1 }] }

  - name: the first violation, which makes its series
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_reconnects_total{job="dueline"}', values: 0x30 }
      - { series: 'schedule_sla_violations_total{job="dueline", namespace="a"}', values: _x11 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="deadlines_breached"}', value: 1 }] }
      - { expr: *firing, eval_time: 23m, exp_samples: [] }

  - name: one violation before a restart and one after it, so the count never changes
    interval: 1m
    input_series:
      - *up
      - { series: 'process_start_time_seconds{job="dueline"}', values: -9999x10 660x10 }
      - { series: 'schedule_sla_violations_total{job="dueline", namespace="a"}', values: 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="deadlines_breached"}', value: 1 }] }

  - name: a gap in the scrapes does not bring back old violations
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_reconnects_total{job="dueline"}', values: 0 stale _x4 0x20 }
      - { series: 'schedule_sla_violations_total{job="dueline", namespace="a"}', values: 5 stale _x4 5x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 13m, exp_samples: [] }
