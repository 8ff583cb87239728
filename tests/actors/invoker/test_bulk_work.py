"""Costly work is bounded in rows and bytes, and other work overtakes it."""

import pytest

from dueline.actors.invoker.cache import ShardCache
from dueline.actors.invoker.handler import Invoker
from dueline.broker import topology
from dueline.messages.internal import StartOrder, decode_batch
from dueline.rules.runs.effects import TransitionContext
from dueline.rules.runs.transition import transition
from dueline.store.shard.schedules import Schedules
from tests.rules.runs.helpers import first_start, nominal_times, work_off
from tests.support.world_node import ROLES

DAY = 86_400
LARGE = "x" * 250_000


@pytest.fixture
def turns(monkeypatch):
    """For each of the invoker's commits, the keys of the ledger rows that it writes."""
    keys, commit = [], Invoker._commit

    def recording(self, writes):
        keys.append([row.key for write in writes for row in write.changes.runs])
        return commit(self, writes)

    monkeypatch.setattr(Invoker, "_commit", recording)
    return keys


def rows(world, schedule="job"):
    return [(run.nominal_time / 60, run.reason or run.state, run["count"]) for run in world.runs(schedule)]


@pytest.mark.parametrize(
    ("overlap", "first", "second", "middle", "last"),
    [
        ("skip", "queued", "overlap", "overlap", "overlap"),
        ("buffer_one", "queued", "deferred", "overlap", "overlap"),
        ("cancel_other", "replaced", "replaced", "replaced", "queued"),
    ],
)
def test_the_times_that_overlap_drops_after_an_outage_share_a_row(
    world, overlap, first, second, middle, last
):
    world.put(every=60, overlap=overlap)
    world.restart(down_for=DAY)
    assert rows(world) == [
        (1, first, 1),
        (2, second, 1),
        (3, middle, 997),
        (1_000, last, 1),
        (1_001, "buffer_overrun", 440),
    ]


def test_a_shared_row_counts_each_of_its_times_and_explains_each(world):
    world.put(every=60)
    world.restart(down_for=DAY)
    assert world.metric("schedule_overlap_skipped_total") == 999
    assert world.metric("schedule_runs_total", reason="overlap") == 999
    assert world.metric("schedule_buffer_overruns_total") == 440
    assert "the slot was taken" in str(world.command("why", time=world.clock.now - DAY + 500 * 60))


@pytest.mark.parametrize("has_ended", [True, False])
def test_late_times_behind_a_run_from_before_the_outage_wait_for_its_completion(world, has_ended):
    start = first_start(world, timeout=2 * DAY)
    world.stop()
    if has_ended:
        world.complete(start)
    world.restart(down_for=3_600)
    assert rows(world)[:2] == [
        (1, "succeeded" if has_ended else "queued", 1),
        (2, "queued" if has_ended else "overlap", 1),
    ]
    assert (len(rows(world)), sum(count for *_, count in rows(world))) == (5, 61)


def test_a_pause_that_meets_late_times_excuses_each_from_its_deadline(world):
    world.put(every=60, sla={"expected_end_time": "+2h"})
    world.stop()
    world.advance(3_600)
    world.send(topology.COMMANDS, {"type": "pause", "schedule": "job"})
    world.start()
    world.advance(3 * 3_600, stride=600)
    assert (len(rows(world)), world.notices("sla.alarm")) == (60, [])


def test_a_frequent_schedule_does_not_wait_for_the_long_buffers_of_others(world, turns):
    for number in range(6):
        world.put(f"other{number}", every=60, overlap="buffer_all")
    world.put(every=1)
    world.restart(down_for=DAY)
    assert "default/job" in next(keys for keys in turns if keys)
    assert max(map(len, turns)) < 2_500
    assert all(len(rows(world, f"other{number}")) == 1_001 for number in range(6))


def test_after_a_restart_the_events_of_long_buffers_hold_up_no_frequent_schedule_and_no_command(world, turns):
    for number in range(12):
        world.put(f"other{number}", every=60, overlap="buffer_all")
    world.put("edited", every=60, overlap="buffer_all", queue="own")
    world.put(every=1, protocol="send", queue="own")
    world.restart(down_for=800 * 60)
    world.stop()
    for start in world.take_starts():
        world.complete(start)
    world.advance(20)
    turns.clear()
    world.node.start()
    while not any(turns):
        world.broker.deal()
        for role in ROLES:
            world.node.take_turn(role)
    world.send(topology.COMMANDS, {"type": "pause", "schedule": "edited"})

    def first_turn(name):
        return next(number for number, keys in enumerate(turns) if f"default/{name}" in keys)

    last = max(first_turn(f"other{number}") for number in range(12))
    assert first_turn("job") < last and first_turn("edited") < last


def test_a_long_buffer_runs_in_order_and_is_seldom_read_whole(world, monkeypatch):
    world.put(every=60, overlap="buffer_all")
    world.restart(down_for=100 * 60 + 1)
    world.trigger()
    world.advance(120)
    loads, load = [], Schedules.load
    monkeypatch.setattr(Schedules, "load", lambda self, keys: loads.append(keys) or load(self, keys))
    assert nominal_times(work_off(world)) == [*range(60, 6_001, 60), 6_001, 6_060, 6_120]
    assert 1 <= len(loads) <= 6


def test_the_part_of_a_buffer_that_is_not_in_memory_fills_the_buffer_and_is_paused(world):
    world.put(every=1, overlap="buffer_all")
    world.restart(down_for=999)
    world.advance(4)
    assert [outcome for _, outcome in world.outcomes()[-3:]] == ["deferred", *["missed: buffer_overrun"] * 2]
    world.command("pause")
    assert world.metric("schedule_runs_total", reason="paused") == 1_000


def test_a_buffer_whose_head_expires_goes_on_with_the_oldest_start_that_has_not(world):
    start = first_start(world, every=1, overlap="buffer_all", catchup_window=100, timeout=999)
    world.advance_to(90)
    world.queue("callback").hold()
    world.complete(start)
    world.stop()
    world.heal()
    world.restart(down_for=50)
    assert nominal_times(world.starts()) == [1, 41]


def waiting_bytes(world):
    """Of the orders that the executor has not been given."""
    batches = (decode_batch(entry.message.body) for entry in world.queue("executor").entries)
    return sum(len(item.body) for batch in batches for item in batch.items if isinstance(item, StartOrder))


def test_a_backfill_with_a_large_input_sends_a_few_starts_at_a_time(world):
    world.put(every=60, overlap="allow_all", protocol="send", input=LARGE)
    world.queue("executor").hold()
    world.backfill(-60 * 40, -60)
    assert 0 < waiting_bytes(world) <= 1024 * 1024
    world.heal()
    assert len(world.broker.starts) == 40


def test_many_large_starts_wait_for_room_and_a_small_one_does_not(world):
    for number in range(60):
        world.put(f"large{number}", every=60, protocol="send", input=LARGE)
    world.put(every=60)
    world.queue("executor").hold()
    world.advance_to(61)
    assert 4 * 1024 * 1024 < waiting_bytes(world) < 9 * 1024 * 1024
    assert world.outcomes() == [(60, "dispatching")]
    assert world.metric("dueline_bulk_waiting") > 20
    world.heal()
    assert len(world.broker.starts) == 61


def test_a_workers_report_makes_room_though_the_confirm_was_lost(world, monkeypatch):
    monkeypatch.setattr("dueline.actors.invoker.bulk_work._MAX_SENDING_BYTES", 1)
    for name in ("job", "other"):
        world.put(name, every=60, input=LARGE)
    world.work_queue().confirm_after(3_600)
    world.advance_to(61)
    (first,) = world.starts()
    world.claim(first)
    assert len(world.starts()) == 2


@pytest.mark.parametrize("then", ["crash", "break"])
def test_a_command_that_waits_as_bulk_work_is_not_lost(world, monkeypatch, then):
    names = [f"job{number}" for number in range(4)]
    for name in names:
        world.put(name, every=1, overlap="buffer_all")
    world.restart(down_for=100)
    monkeypatch.setattr("dueline.actors.invoker.bulk_work._ROWS_A_TURN", 1)
    world.node.freeze("invoker")
    world.send(topology.COMMANDS, [{"type": "pause", "schedule": name} for name in names], reply=False)
    world.node.take_turn("invoker")
    assert world.metric("dueline_bulk_waiting") == 2
    world.node.thaw()
    world.restart() if then == "crash" else world.step_clock(0)
    assert world.metric("schedule_runs_total", reason="paused") == 4 * 99
    world.restart()
    assert world.metric("dueline_bulk_waiting") == len(world.queue("invoker", "job0")) == 0


def test_no_alarm_overtakes_a_completion_that_waits_as_bulk_work(world, monkeypatch):
    for number in range(12):
        world.put(f"job{number}", every=60, input="x" * 20_000, sla={"expected_end_time": "+5s"})
    world.advance_to(60)
    monkeypatch.setattr("dueline.actors.invoker.bulk_work._ROWS_A_TURN", 1)
    world.queue("callback").hold()
    for start in world.take_starts():
        world.complete(start, time=60)
    world.advance_to(66)
    world.heal()
    assert [run.state for run in world.runs(None)] == ["succeeded"] * 12
    assert world.notices("sla.alarm") == []


def test_schedules_are_kept_in_memory_by_their_size(world, monkeypatch):
    monkeypatch.setattr("dueline.actors.invoker.cache._MAX_SCHEDULES", 600 * world.store.shard_count)
    cache, now = ShardCache(world.store), world.clock.now
    for number in range(5):
        world.put(f"large{number}", every=1, input=LARGE)
        key = f"default/large{number}"
        schedules, known = cache.take({key: []}, now)
        cache.keep(transition(schedules[key], [], known, TransitionContext(now, now, now)), soon=now + 60)
        cache.trim()
    assert list(cache.schedules) == ["default/large3", "default/large4"]
