"""When each metric moves, and when it must not."""

import pytest
from prometheus_client import CollectorRegistry, Histogram, disable_created_metrics, generate_latest

from dueline.actors.metrics import WeightedHistogram
from tests.rules.runs.helpers import first_start, work_off
from tests.support.world import World

MISSED = "schedule_missed_catchup_window_total"
SKIPPED = "schedule_overlap_skipped_total"
IGNORED = "schedule_callback_ignored_total"


def test_metrics_carry_namespace_and_backend_and_name_no_schedule(world):
    world.put("secret-name", "team", every=60)
    world.advance_to(120)
    world.claim(world.last_start())
    world.complete(world.last_start())
    families = [f for f in world.node.metrics.registry.collect() if f.name.startswith("schedule_")]
    labels = [sample.labels for family in families for sample in family.samples]
    assert {(each["namespace"], each["scheduler_backend"]) for each in labels} == {("team", "v2")}
    assert "secret-name" not in str(labels)
    bounds = {float(each["le"]) for each in labels if "le" in each} - {float("inf")}
    assert (min(bounds), max(bounds)) == (0.001, 86_400)


def test_generate_latency_is_of_the_first_time_of_a_batch_even_if_it_is_missed(world):
    world.put(every=60, catchup_window=10)
    world.restart(down_for=185)
    assert world.timer("schedule_generate_latency") == (1, 125)


def test_generate_latency_leaves_out_jitter(world):
    world.put(every=60, jitter=30)
    world.advance_to(179)
    assert world.timer("schedule_generate_latency") == (2, 0)


@pytest.mark.parametrize("name", ["generate_latency", "action_delay", "action_e2e_delay"])
def test_manual_runs_have_no_delays(world, name):
    world.put(every=60)
    world.trigger()
    world.backfill(-120, -60)
    assert len(work_off(world)) == 3
    assert world.timer(f"schedule_{name}") == (0, 0)


def test_action_delay_runs_from_desired_time_and_e2e_delay_from_actual_time(world):
    holder = first_start(world, overlap="buffer_one")
    world.advance_to(150)
    assert world.timer("schedule_action_delay") == world.timer("schedule_action_e2e_delay") == (1, 0)
    world.work_queue().confirm_after(2)
    world.complete(holder, time=145)
    world.advance(2)
    assert world.timer("schedule_action_delay", schedule_action="start") == (2, 7)
    assert world.timer("schedule_action_e2e_delay", schedule_action="start") == (2, 32)


def test_a_retry_is_an_action_with_no_delay(world):
    world.complete(first_start(world, retry={"tries": 2}), "failed")
    world.advance(5)
    assert world.metric("schedule_action_success_total", schedule_action="start") == 2
    assert world.timer("schedule_action_delay") == world.timer("schedule_action_e2e_delay") == (1, 0)
    assert world.metric("schedule_runs_total") == world.metric("schedule_action_errors_total") == 0


def test_each_failed_attempt_is_an_error_and_only_the_confirm_a_success(world):
    world.work_queue().refuse()
    world.put(every=60)
    world.queue("invoker").duplicate()
    world.advance_to(64)
    assert world.metric("schedule_action_errors_total", schedule_action="start") == 3
    assert world.metric("schedule_action_success_total") == world.metric("schedule_action_delay_count") == 0
    world.heal()
    world.advance_to(70)
    assert (world.metric("schedule_action_success_total"), world.timer("schedule_action_delay")) == (
        1,
        (1, 7),
    )


def test_callback_latency_covers_manual_runs_and_is_never_negative(world):
    world.put(overlap="allow_all")
    late, early = world.trigger(), world.trigger()
    world.advance(10)
    world.complete(late, time=6)
    world.complete(early, time=500)
    assert world.timer("schedule_callback_latency") == (2, 4)


def test_callback_latency_ignores_duplicates_unknown_runs_and_verdicts(world):
    start = first_start(world, timeout=10)
    world.complete(start)
    world.complete(start)
    world.complete("junk")
    world.advance_to(140)
    assert (world.run(120).state, world.timer("schedule_callback_latency")) == ("timed_out", (1, 0))


def test_pickup_latency_runs_from_the_confirm_to_the_worker_s_start(world):
    start = first_start(world)
    world.advance(20)
    assert world.timer("schedule_pickup_latency") == (0, 0)
    world.claim(start, time=67)
    world.claim(start)
    world.complete(start, start_time=67)
    assert world.timer("schedule_pickup_latency") == (1, 7)


@pytest.mark.parametrize(("fields", "timer"), [({"start_time": 63}, (1, 3)), ({}, (0, 0))])
def test_pickup_latency_needs_a_start_time_which_a_completion_can_give(world, fields, timer):
    start = first_start(world)
    world.advance(20)
    world.complete(start, **fields)
    assert world.timer("schedule_pickup_latency") == timer


def test_each_time_of_a_missed_range_counts(world):
    world.put(every=60, catchup_window=10)
    world.restart(down_for=200)
    assert world.metric(MISSED) == world.metric(MISSED, reason="not_buffered", action_running="") == 3
    assert world.metric("schedule_runs_total", state="missed", reason="not_buffered") == 3


def test_an_expiry_behind_a_run_has_action_running(world):
    first_start(world, overlap="buffer_one", catchup_window=10)
    world.advance_to(130)
    assert world.metric(MISSED) == world.metric(MISSED, reason="buffer_expired", action_running="true") == 1


def test_action_running_stays_true_if_the_blocking_run_has_closed_since(world):
    holder = first_start(world, overlap="buffer_one", catchup_window=10)
    world.advance_to(121)
    world.stop()
    world.complete(holder, time=121)
    world.restart(down_for=20)
    assert world.metric(MISSED, reason="buffer_expired", action_running="true") == 1
    assert world.run(120).cause == "scheduler_delay"


def test_an_expiry_with_the_slot_free_has_no_action_running(world):
    world.work_queue().refuse()
    world.put(every=60, catchup_window=10)
    world.advance_to(70)
    assert world.metric(MISSED) == world.metric(MISSED, reason="buffer_expired", action_running="false") == 1


@pytest.mark.parametrize("definition", [{"paused": True}, {"remaining_actions": 0}])
def test_a_paused_or_exhausted_schedule_misses_no_window(world, definition):
    world.put(every=60, catchup_window=10, overlap="buffer_all", **definition)
    world.trigger()
    world.trigger()
    world.restart(down_for=200)
    assert (len(world.runs()), world.metric(MISSED)) == (2, 0)


def test_a_start_that_is_not_picked_up_is_not_a_missed_window(world):
    first_start(world, catchup_window=10, claims=True)
    world.advance_to(70)
    assert world.metric("schedule_runs_total", state="missed", reason="not_picked_up") == 1
    assert world.metric(MISSED) == 0


def test_skips_are_counted_under_the_policy_of_each_start(world):
    first_start(world, overlap="buffer_one")
    world.advance_to(240)
    world.trigger(overlap="skip")
    assert world.metric(SKIPPED, schedule_overlap_policy="SCHEDULE_OVERLAP_POLICY_BUFFER_ONE") == 2
    assert world.metric(SKIPPED, schedule_overlap_policy="SCHEDULE_OVERLAP_POLICY_SKIP") == 1


def test_other_skips_are_not_overlap(world):
    first_start(world, overlap="cancel_other", catchup="latest")
    world.advance_to(130)
    world.restart(down_for=120)
    world.command("pause")
    assert world.metric(SKIPPED) == 0
    for reason in ("replaced", "coalesced", "paused"):
        assert world.metric("schedule_runs_total", state="skipped", reason=reason) == 1


def test_overruns_count_each_start_dropped_and_are_not_missed_windows(world):
    world.put(every=1, overlap="buffer_all")
    world.restart(down_for=1_000)
    world.advance(1)
    assert world.metric("schedule_buffer_overruns_total") == 0
    world.restart(down_for=5)
    world.trigger()
    assert (world.metric("schedule_buffer_overruns_total"), world.metric(MISSED)) == (6, 0)


def test_ignored_events_are_counted_by_reason(world):
    first = first_start(world, retry={"tries": 2})
    world.complete(first, "failed")
    world.advance(1)
    second = world.last_start()
    for _ in range(2):
        world.claim(second)
        world.heartbeat(second)
    world.complete(second)
    assert world.metric(IGNORED) == 0
    world.complete(second)
    for _ in range(2):
        world.heartbeat(first)
    for _ in range(3):
        world.complete("default/job@2040-01-01T00:00:00Z")
    assert [world.metric(IGNORED, reason=each) for each in ("duplicate", "stale_try", "unknown")] == [1, 2, 3]


def test_runs_counts_each_run_once_when_it_closes(world):
    start = first_start(world)
    world.claim(start)
    assert world.metric("schedule_runs_total") == 0
    world.complete(start, "failed")
    world.complete(start)
    assert (
        world.metric("schedule_runs_total")
        == world.metric("schedule_runs_total", state="failed", reason="")
        == 1
    )


def test_nothing_moves_when_the_commit_fails(world, monkeypatch):
    start = first_start(world)

    def fail(_):
        raise OSError("disk full")

    monkeypatch.setattr(world.store, "commit", fail)
    with pytest.raises(OSError, match="disk full"):
        world.complete(start)
    assert world.metric("schedule_runs_total") == world.metric("schedule_callback_latency_count") == 0


def test_the_backlog_is_at_most_five_seconds_stale_and_recounted_at_a_takeover(world):
    world.put(every=60, overlap="buffer_all")
    world.advance_to(185)
    for _ in range(2):
        assert [world.metric("dueline_backlog", state=state) for state in ("queued", "deferred")] == [1, 2]
        assert 120 <= world.metric("dueline_oldest_queued_start_age_seconds") <= 125
        world.restart()
    work_off(world)
    world.advance(5)
    assert world.metric("dueline_backlog") == world.metric("dueline_oldest_queued_start_age_seconds") == 0


def test_a_shard_that_is_lost_no_longer_shows_its_backlog(world):
    first_start(world)
    world.advance(5)
    assert world.metric("dueline_backlog") == 1
    world.node.lose(world.shard_of())
    world.settle()
    samples = [sample for family in world.node.metrics.registry.collect() for sample in family.samples]
    shown = {(s.name, s.labels["shard"]) for s in samples if "shard" in s.labels}
    assert ("dueline_backlog_age_seconds", str(1 - world.shard_of())) in shown
    assert str(world.shard_of()) not in {shard for _, shard in shown}


@pytest.mark.parametrize(("sync_seconds", "at_once"), [(5, False), (0, True)])
def test_metadata_is_written_at_a_sync_and_only_if_it_changed(tmp_path, sync_seconds, at_once):
    with World(tmp_path, metadata_sync_seconds=sync_seconds) as world:
        world.put()
        before = world.metric("dueline_metadata_writes_total")
        world.trigger()
        assert (world.metric("dueline_metadata_writes_total") > before) is at_once
        world.advance(5)
        synced = world.metric("dueline_metadata_writes_total")
        world.advance(30)
        assert before < synced == world.metric("dueline_metadata_writes_total")


def test_a_clean_hand_over_writes_the_metadata(world):
    world.put()
    world.trigger()
    before = world.metric("dueline_metadata_writes_total")
    world.node.lose(world.shard_of(), handing_over=True)
    world.settle()
    assert world.metric("dueline_metadata_writes_total") == before + 1


def test_commits_are_measured_and_queries_make_none(world):
    def commits():
        return world.metric("dueline_commit_seconds_count"), world.metric("dueline_commit_rows_sum")

    count, rows = commits()
    world.put()
    after_put = commits()
    world.describe()
    assert after_put[0] > count
    assert after_put[1] > rows
    assert commits() == after_put


def test_dead_letters_are_counted_and_answered_refusals_are_not(world):
    assert not world.request({"type": "pause", "schedule": "nobody"}).ok
    assert world.metric("dueline_dead_letters_total") == 0
    world.request(b"\xc1")
    assert world.metric("dueline_dead_letters_total") == 1


def test_a_restart_is_not_a_fence_rejection(world):
    first_start(world)
    world.restart()
    world.advance(10)
    assert world.metric("dueline_fence_rejections_total") == 0


def test_it_is_exposed_exactly_as_the_library_s_own():
    disable_created_metrics()
    bounds, ours, theirs = (0.001, 0.5, 1, 86_400), CollectorRegistry(), CollectorRegistry()
    weighted = WeightedHistogram("delay", "Seconds", ("namespace", "kind"), bounds)
    ours.register(weighted)
    plain = Histogram("delay", "Seconds", ("namespace", "kind"), buckets=bounds, registry=theirs)
    assert generate_latest(ours) == generate_latest(theirs)
    for labels, amount, times in [
        (("a", "x"), 0, 3),
        (("a", "x"), 0.5, 2),
        (("b", 'y"'), 0.75, 1),
        (("a", "x"), 100_000, 4),
    ]:
        weighted.observe(labels, amount, times)
        for _ in range(times):
            plain.labels(*labels).observe(amount)
    assert generate_latest(ours) == generate_latest(theirs)
