"""Due times are prepared ahead of their instant, and a burst's starts go before its bookkeeping."""

import itertools
import math

import pytest

from dueline.actors.invoker.bursts import SHARD_PREFETCH, PendingWork
from dueline.actors.runtime.sharded_writer import WorkBatch
from dueline.broker import topology
from dueline.messages.commands import Pause
from dueline.messages.events import Completed
from dueline.messages.internal import Due, Marker, Published, Requested, Ticket
from tests.rules.runs.helpers import nominal_times


def test_a_prepared_time_neither_starts_nor_is_stored_before_its_instant(world):
    world.put(every=600)
    world.advance_to(595)
    world.node.freeze("generator")
    world.advance_to(599.999)
    assert (world.starts(), world.runs()) == ([], [])
    world.advance_to(600)
    assert nominal_times(world.starts()) == [600]


@pytest.mark.parametrize("change", ["pause", "delete", "edit"])
def test_a_change_at_the_last_moment_overtakes_a_prepared_time(world, change):
    world.put(every=600)
    world.advance_to(599.999)
    world.put(every=700) if change == "edit" else world.command(
        {"pause": "pause", "delete": "delete_schedule"}[change]
    )
    world.advance_to(650)
    assert 600 not in nominal_times(world.starts())


def test_an_edit_at_the_last_moment_applies_to_a_prepared_time(world):
    world.put(every=600, input="old")
    world.advance_to(599.999)
    world.put(every=600, input="new")
    world.advance_to(650)
    assert [start.input for start in world.starts()] == ["new"]


def test_a_prepared_time_survives_a_crash(world):
    world.put(every=600)
    world.advance_to(598)
    world.restart()
    world.advance_to(600)
    assert nominal_times(world.starts()) == [600]


def test_a_prepared_time_that_a_stall_has_left_behind_gives_way_to_the_latest(world):
    world.put(every=1, catchup="latest", protocol="send")
    world.advance_to(1.9)
    world.node.freeze()
    world.advance(4)
    world.node.thaw()
    world.advance_to(6)
    assert world.outcomes() == [(1, "sent"), (2, "skipped: coalesced"), (5, "sent"), (6, "sent")]


def test_a_prepared_time_does_not_overtake_its_holders_completion_in_the_queue(world):
    world.put(every=60)
    world.advance_to(115)
    world.queue("invoker").hold()
    world.send(
        topology.EVENTS,
        {"type": "completed", "run_id": world.last_start().run_id, "status": "succeeded"},
        reply=False,
    )
    world.advance_to(123)
    world.heal()
    assert world.outcomes() == [(60, "succeeded"), (120, "queued")]


def work_slowly(world, seconds):
    """Each of the invoker's turns takes a second."""
    for _ in range(seconds):
        world.clock.now += 1
        world.node.take_turn("invoker")
        world.settle()


@pytest.mark.parametrize(
    ("limit", "event", "state"),
    [
        ({"timeout": 63, "heartbeat_timeout": 99}, {"type": "completed", "status": "succeeded"}, "succeeded"),
        ({"heartbeat_timeout": 63}, {"type": "heartbeat"}, "running"),
    ],
)
def test_an_event_that_waits_behind_a_long_burst_still_prevents_a_verdict(
    world, monkeypatch, limit, event, state
):
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_TURN", 1)
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_BATCH", 1)
    for number in range(25):
        world.put(f"other{number}", every=60, queue="others", protocol="send")
    world.put(**limit, retry={"tries": 2})
    run_id = world.trigger()
    assert world.claim(run_id)
    world.advance_to(59)
    world.work_queue("others").confirm_after(20)
    world.node.freeze("invoker")
    work_slowly(world, 3)
    world.send(topology.EVENTS, {**event, "run_id": run_id}, reply=False)
    work_slowly(world, 25)
    world.node.thaw()
    run = world.run(run_id)
    assert (run.state, run.try_number, world.controls()) == (state, 1, [])


def test_a_long_burst_neither_stops_for_its_own_confirms_nor_orders_a_start_twice(world, monkeypatch):
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_TURN", 1)
    monkeypatch.setattr("dueline.actors.invoker.timing.SECONDS_A_START", 1.2)
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_BATCH", 1)
    names = [f"job{number}" for number in range(24)]
    for name in names:
        world.put(name, every=600)
    world.advance_to(599)
    world.node.freeze("invoker")
    work_slowly(world, 23)
    assert (len(world.starts()), world.metric("schedule_action_success_total")) == (23, 0)
    world.node.thaw()
    world.advance_to(660)
    assert sorted(start.schedule for start in world.starts()) == sorted(names)
    assert world.metric("schedule_action_success_total") == 24


@pytest.mark.parametrize(("catchup_window", "started"), [(60, 13), (11, 0)])
def test_the_orders_of_a_long_burst_wait_for_the_executor_until_they_expire(
    world, monkeypatch, catchup_window, started
):
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_TURN", 1)
    monkeypatch.setattr("dueline.actors.invoker.timing.SECONDS_A_START", 1.2)
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_BATCH", 1)
    for number in range(24):
        world.put(f"job{number}", every=600, catchup_window=catchup_window)
    world.advance_to(599)
    world.node.freeze("invoker")
    world.node.freeze("executor")
    work_slowly(world, 13)
    world.node.take_turn("executor")
    world.settle()
    assert len(world.starts()) == started


def test_a_lost_batch_is_found_as_soon_after_the_clock_has_jumped_back(world):
    world.put("before", every=3_600)
    world.advance_to(3_600, stride=5)
    world.step_clock(-3_600)
    world.put(every=60)
    world.queue("invoker").drop()
    world.advance_to(61)
    assert world.starts("job") == []
    world.heal()
    world.advance_to(75)
    assert nominal_times(world.starts("job")) == [60]


def due_times(shard, size=800):
    return WorkBatch(shard, [Due(f"default/{n}", 1, 0, 60, None, 60, [], []) for n in range(size)])


CONFIRM = WorkBatch(0, [Published("default/started", "id", 1, 1, 60)], "a delivery")
COMPLETED = Completed(run_id="id", status="succeeded")


def test_what_came_before_a_burst_goes_first_and_what_came_after_goes_last():
    pending_work, before = PendingWork(), WorkBatch(1, [Requested("default/0", COMPLETED)])
    pending_work.add([before], [due_times(0), due_times(1), due_times(2)], 60)
    assert pending_work.take(60) == [before, due_times(0)]
    pending_work.add([CONFIRM], [], 60.1)
    assert [pending_work.take(60.1) for _ in range(3)] == [[due_times(1)], [due_times(2)], [CONFIRM]]
    assert pending_work.wake_time() == math.inf


@pytest.mark.parametrize(
    "item",
    [
        Requested("default/0", COMPLETED, Ticket("answers", "g", 0)),
        Requested("default/0", Pause(schedule="0")),
        Marker(60, for_monitor=True),
    ],
)
def test_what_someone_waits_for_passes_a_burst_but_not_its_shards_earlier_messages(item):
    pending_work, awaited = PendingWork(), WorkBatch(0, [item])
    pending_work.add([], [due_times(1), due_times(2)], 60)
    pending_work.add([CONFIRM, awaited], [], 60.1)
    assert pending_work.take(60.1) == [due_times(1), CONFIRM, awaited]


def test_the_last_starts_of_a_burst_do_not_share_a_turn_with_its_bookkeeping():
    pending_work, confirms = PendingWork(), [WorkBatch(shard, CONFIRM.items * 2_000) for shard in (0, 1)]
    pending_work.add([], [due_times(0, size=10)], 60)
    pending_work.add([*confirms, CONFIRM], [], 60)
    turns = [pending_work.take(60) for _ in range(3)]
    assert turns == [[due_times(0, size=10)], [confirms[0], CONFIRM], [confirms[1]]]


@pytest.mark.parametrize("news", [Requested("default/0", COMPLETED), Published("default/0", "id", 1, 1, 60)])
def test_due_times_take_along_what_may_free_their_slots_and_no_more_due_times(news):
    pending_work, later = PendingWork(), WorkBatch(0, [news] * 1_000)
    pending_work.add([due_times(1), due_times(0), due_times(0, size=900)], [], 60)
    pending_work.add([later], [], 60)
    turns = [pending_work.take(60) for _ in range(3)]
    assert turns == [[due_times(1)], [due_times(0), later], [due_times(0, size=900)]]


@pytest.mark.parametrize(("key", "now"), [("default/other", 60), ("default/0", 59)])
def test_nothing_is_taken_along_for_another_schedule_or_a_time_still_to_come(key, now):
    pending_work = PendingWork()
    pending_work.add([due_times(0)], [], now)
    pending_work.add([WorkBatch(0, [Requested(key, COMPLETED)])], [], now)
    assert pending_work.take(now) == [due_times(0)]


def put_neighbours(world, count):
    """Schedules on the shard of `job`, which are due with it and whose names put them first."""
    names = (name for n in itertools.count() if world.shard_of(name := f"ahead{n}") == world.shard_of())
    for name in itertools.islice(names, count):
        world.put(name, every=60, queue="others", protocol="send")


@pytest.mark.parametrize("room_in_memory", [13, 12])
def test_a_completion_that_waits_behind_its_schedule_s_next_due_time_still_frees_the_slot(
    world, monkeypatch, room_in_memory
):
    monkeypatch.setattr(
        "dueline.actors.invoker.cache._MAX_SCHEDULES", room_in_memory * world.store.shard_count
    )
    world.restart()
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_TURN", 1)
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_BATCH", 1)
    world.put(every=60)
    run_id = world.trigger()
    world.advance_to(1)
    put_neighbours(world, 12)
    world.advance_to(59)
    world.work_queue("others").confirm_after(20)
    world.node.freeze("invoker")
    work_slowly(world, 8)
    world.send(topology.EVENTS, {"type": "completed", "run_id": run_id, "status": "succeeded"}, reply=False)
    work_slowly(world, 8)
    world.node.thaw()
    world.settle()
    assert world.outcomes() == [(0, "succeeded"), (60, "queued")]


@pytest.mark.parametrize(
    ("overlap", "outcomes"),
    [
        ("skip", [(60, "queued"), (62, "skipped: overlap")]),
        ("buffer_all", [(60, "queued"), (62, "deferred")]),
    ],
)
def test_a_trigger_does_not_take_the_slot_from_a_time_that_waits_in_a_burst(
    world, monkeypatch, overlap, outcomes
):
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_TURN", 1)
    monkeypatch.setattr("dueline.actors.invoker.bursts._DUE_TIMES_A_BATCH", 1)
    put_neighbours(world, 12)
    world.advance_to(1)
    world.put(every=60, overlap=overlap)
    world.advance_to(59)
    world.work_queue("others").confirm_after(20)
    world.node.freeze("invoker")
    work_slowly(world, 2)
    assert world.starts("job") == []
    world.send(topology.COMMANDS, {"type": "trigger", "schedule": "job"}, reply=False)
    work_slowly(world, 14)
    world.node.thaw()
    world.settle()
    assert world.outcomes() == outcomes


def test_a_command_takes_along_its_own_schedule_s_due_times_and_leaves_their_delivery():
    pending_work, delivered = PendingWork(), due_times(0)._replace(delivery="a delivery")
    pause = WorkBatch(0, [Requested("default/0", Pause(schedule="0"))])
    pending_work.add([due_times(1), delivered], [], 60)
    pending_work.add([pause], [], 60)
    assert pending_work.take(60) == [due_times(1), WorkBatch(0, delivered.items[:1]), pause]
    assert pending_work.take(60) == [delivered._replace(items=delivered.items[1:])]


def test_a_shard_s_messages_pass_a_burst_once_they_fill_its_prefetch_window():
    pending_work, confirms = PendingWork(), [CONFIRM] * (SHARD_PREFETCH - 1)
    pending_work.add([], [due_times(0), due_times(1), due_times(2)], 60)
    pending_work.add(confirms, [], 60)
    assert pending_work.take(60) == [due_times(0)]
    pending_work.add([CONFIRM], [], 60)
    assert pending_work.take(60) == [due_times(1), *confirms, CONFIRM]


def test_a_confirm_does_not_wait_out_an_endless_burst():
    pending_work = PendingWork()
    pending_work.add([], [due_times(1), due_times(2), due_times(3)], 60)
    pending_work.add([CONFIRM], [], 60)
    assert pending_work.take(74) == [due_times(1)]
    assert pending_work.take(75) == [due_times(2), CONFIRM]


def test_a_break_keeps_deliveries_and_a_loss_keeps_nothing():
    for keep_deliveries, left in [(True, [CONFIRM]), (False, [])]:
        pending_work = PendingWork()
        pending_work.add([CONFIRM], [due_times(0)], 60)
        pending_work.forget(0, keep_deliveries=keep_deliveries)
        assert pending_work.take(60) == left
