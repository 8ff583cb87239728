# promtool test rules alerts.test.yml
# Each case lists every alert that fires, so it also shows that all the others stay silent.
rule_files: [signals.yml, alerts.yml]
group_eval_order: [dueline-signals, dueline-nodes, dueline-findings]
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
      - { series: 'dueline_actor_restarts_total{job="dueline"}', values: 2x20 }
      - &asked { series: 'up{job="dueline-findings"}', values: 1x20 }
      - { series: 'dueline_findings{job="dueline-findings", code="slow_pickup", namespace="a", severity="info", ongoing="true"}', values: 1x20 }
      - { series: 'dueline_findings{job="dueline-findings", code="generator_late", namespace="a", severity="info", ongoing="false"}', values: 1x20 }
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
      - *asked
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

  - name: a pool that stays full fires once, though not one whose waiters move on
    interval: 1m
    input_series:
      - { series: 'up{job="dueline"}', values: 1x80 }
      - { series: 'up{job="dueline-findings"}', values: 1x80 }
      - { series: 'dueline_pool_oldest_wait_seconds{job="dueline", namespace="a", pool="busy"}', values: 600x80 }
      - { series: 'dueline_pool_oldest_wait_seconds{job="dueline", namespace="a", pool="db"}', values: 0+60x70 0x9 }
      - { series: 'dueline_findings{job="dueline-findings", code="pool_full", namespace="a", severity="warning", ongoing="true"}', values: _x64 1x5 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 59m, exp_samples: [] }
      - { expr: *firing, eval_time: 62m, exp_samples: [{ labels: '{code="pool_full"}', value: 1 }] }
      - { expr: *firing, eval_time: 66m, exp_samples: [{ labels: '{code="pool_full"}', value: 1 }] }
      - { expr: *firing, eval_time: 75m, exp_samples: [] }

  - name: a cursor in the future
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_cursor_ahead_seconds{job="dueline"}', values: 3600x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="cursor_in_future"}', value: 1 }] }

  - name: each finding fires its alert until it is gone
    interval: 1m
    input_series:
      - *up
      - *asked
      - { series: 'dueline_findings{job="dueline-findings", code="generator_late", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="publish_late", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="slow_completions", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="start_vanished", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="slow_pickup", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="run_open_too_long", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="backfill_holds_slot", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="job_outlasts_interval", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="buffer_overruns", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="missed_runs", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="deadlines_breached", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="blocked_dependants", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="long_pause", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="upstream_cycle", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="unknown_upstream", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="unknown_pool", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="pool_full", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="in_window", namespace="a", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="logs_unavailable", namespace="", severity="warning", ongoing="true"}', values: 1x5 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="dead_letters", namespace="", severity="warning", ongoing="true"}', values: 1x5 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{code="generator_late"}', value: 1 }
          - { labels: '{code="publish_late"}', value: 1 }
          - { labels: '{code="slow_completions"}', value: 1 }
          - { labels: '{code="start_vanished"}', value: 1 }
          - { labels: '{code="slow_pickup"}', value: 1 }
          - { labels: '{code="run_open_too_long"}', value: 1 }
          - { labels: '{code="backfill_holds_slot"}', value: 1 }
          - { labels: '{code="job_outlasts_interval"}', value: 1 }
          - { labels: '{code="buffer_overruns"}', value: 1 }
          - { labels: '{code="missed_runs"}', value: 1 }
          - { labels: '{code="deadlines_breached"}', value: 1 }
          - { labels: '{code="blocked_dependants"}', value: 1 }
          - { labels: '{code="long_pause"}', value: 1 }
          - { labels: '{code="upstream_cycle"}', value: 1 }
          - { labels: '{code="unknown_upstream"}', value: 1 }
          - { labels: '{code="unknown_pool"}', value: 1 }
          - { labels: '{code="pool_full"}', value: 1 }
          - { labels: '{code="in_window"}', value: 1 }
          - { labels: '{code="logs_unavailable"}', value: 1 }
          - { labels: '{code="dead_letters"}', value: 1 }
      - { expr: *firing, eval_time: 7m, exp_samples: [] }

  - name: a failure stands though nothing more fails, and ends with the success
    interval: 1m
    input_series:
      - *up
      - *asked
      - { series: 'dueline_findings{job="dueline-findings", code="failing_runs", namespace="a", severity="warning", ongoing="true"}', values: 1x15 stale }
      - { series: 'dueline_findings{job="dueline-findings", code="failing_runs", namespace="a", severity="info", ongoing="false"}', values: _x16 1x4 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{code="failing_runs"}', value: 1 }] }
      - { expr: *firing, eval_time: 17m, exp_samples: [] }

  - name: skips behind a start that no worker takes leave the job innocent
    interval: 1m
    input_series:
      - *up
      - *asked
      - { series: 'dueline_findings{job="dueline-findings", code="no_consumers", namespace="a", severity="critical", ongoing="true"}', values: 1x20 }
      - { series: 'schedule_overlap_skipped_total{job="dueline", namespace="a"}', values: 0+60x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 0m, exp_samples: [] }
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="no_consumers"}', value: 1 }] }

  - name: two nodes that find the same fire once
    interval: 1m
    input_series:
      - *up
      - *asked
      - { series: 'dueline_findings{job="dueline-findings", instance="1", code="failing_runs", namespace="a", severity="warning", ongoing="true"}', values: 1x20 }
      - { series: 'dueline_findings{job="dueline-findings", instance="2", code="failing_runs", namespace="a", severity="warning", ongoing="true"}', values: 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [{ labels: '{code="failing_runs"}', value: 1 }] }

  - name: a violation that is over by the next scrape
    interval: 1m
    input_series:
      - *up
      - *asked
      - { series: 'dueline_findings{job="dueline-findings", code="deadlines_breached", namespace="a", severity="info", ongoing="false"}', values: _x5 1 1 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [{ labels: '{code="deadlines_breached"}', value: 1 }] }
      - { expr: *firing, eval_time: 8m, exp_samples: [] }

  - name: findings that cannot be read resolve nothing, and fire an alert of their own
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_ready{job="dueline"}', values: 1x20 }
      - { series: 'up{job="dueline-findings"}', values: 1x2 0x11 1x5 }
      - { series: 'dueline_findings{job="dueline-findings", code="failing_runs", namespace="a", severity="warning", ongoing="true"}', values: 1x2 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [{ labels: '{code="failing_runs"}', value: 1 }] }
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="failing_runs"}', value: 1 }, { labels: '{code="findings_unavailable"}', value: 1 }] }
      - { expr: *firing, eval_time: 16m, exp_samples: [] }

  - name: nobody has set up the job that scrapes the findings
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_ready{job="dueline"}', values: 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [{ labels: '{code="findings_unavailable"}', value: 1 }] }

  - name: the first restart of an actor, which makes its series
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_reconnects_total{job="dueline"}', values: 0x30 }
      - { series: 'dueline_actor_restarts_total{job="dueline"}', values: _x11 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="actor_restarts"}', value: 1 }] }
      - { expr: *firing, eval_time: 23m, exp_samples: [] }

  - name: one before the node restarts and one after it, so the count never changes
    interval: 1m
    input_series:
      - *up
      - { series: 'process_start_time_seconds{job="dueline"}', values: -9999x10 660x10 }
      - { series: 'dueline_actor_restarts_total{job="dueline"}', values: 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{code="actor_restarts"}', value: 1 }] }

  - name: a gap in the scrapes does not bring back old counts
    interval: 1m
    input_series:
      - *up
      - { series: 'dueline_reconnects_total{job="dueline"}', values: 0 stale _x4 0x20 }
      - { series: 'dueline_actor_restarts_total{job="dueline"}', values: 5 stale _x4 5x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 13m, exp_samples: [] }
