"""No verdict is passed while another node may hold the event that prevents it."""

from types import SimpleNamespace

import pytest

from dueline.actors.runtime.barrier import Barrier
from dueline.actors.runtime.membership import Membership
from dueline.broker import topology
from dueline.messages.internal import Marker, Stamp
from dueline.messages.names import schedule_key, shard_of
from tests.support.world_clock import at
from tests.support.world_leases import LeasedWorld

NAMES = [f"job{number}" for number in range(40)]


@pytest.fixture
def pair(tmp_path):
    """Two nodes, of which the first has the shard of the schedules in `pair.names`."""
    with LeasedWorld(tmp_path) as world:
        world.tick()
        world.other = world.join()
        world.tick_until(2)
        (shard,) = world.node.fences
        world.names = [name for name in NAMES if shard_of(schedule_key("default", name), 2) == shard][:4]
        yield world


def claimed_starts(world, **definition):
    for name in world.names:
        world.put(name, **{"every": 20, **definition})
    world.tick_until(20)
    starts = world.take_starts()
    assert all(world.claim(start) for start in starts) and len(starts) == 4
    return starts


def tell(world, starts, **event):
    """The broker deals these to both nodes in turn."""
    for start in starts:
        world.send(topology.EVENTS, {"run_id": start.run_id, "time": world.clock.now, **event}, reply=False)


def states(world, starts):
    """Reads the store, since a query might be dealt to the frozen node."""
    runs = world.store.ledger.load(start.run_id for start in starts)
    return [runs[start.run_id].state for start in starts]


def complete_during_freeze(world, starts, *, thaw_time):
    world.other.freeze()
    tell(world, starts, type="completed", status="succeeded")
    assert set(states(world, starts)) == {"succeeded", "running"}
    world.tick_until(thaw_time)
    world.other.thaw()
    world.tick_until(thaw_time + 2)


@pytest.mark.parametrize("thaw_time", [25, 50], ids=["under the lease", "past the lease"])
def test_a_completion_in_a_frozen_node_prevents_a_time_out_and_an_alarm(pair, thaw_time):
    starts = claimed_starts(
        pair, timeout=2, retry={"tries": 2}, sla={"expected_end_time": "+2s"}, remaining_actions=1
    )
    complete_during_freeze(pair, starts, thaw_time=thaw_time)
    assert {(pair.run(s.run_id).state, pair.run(s.run_id).try_number) for s in starts} == {("succeeded", 1)}
    assert (pair.controls(), pair.metric("schedule_sla_violations_total")) == ([], 0)


def test_a_heartbeat_in_a_frozen_node_prevents_a_loss(pair):
    starts = claimed_starts(pair, heartbeat_timeout=3)
    pair.tick_until(22)
    pair.other.freeze()
    tell(pair, starts, type="heartbeat")
    pair.tick_until(24.5)
    assert states(pair, starts) == ["running"] * 4


@pytest.mark.parametrize("overlap", ["skip", "buffer_one"])
def test_times_that_fall_due_during_the_freeze_all_run(pair, overlap):
    for name in pair.names:
        pair.put(name, every=1, overlap=overlap, remaining_actions=6)
    pair.tick_until(3)
    starts = pair.take_starts()
    assert all(pair.claim(start) for start in starts)
    pair.other.freeze()
    tell(pair, starts, type="completed", status="succeeded")
    held = [start.schedule for start in starts if states(pair, [start]) == ["running"]]
    pair.tick_until(8.1)
    pair.other.thaw()
    pair.settle()
    while starts := [start for start in pair.take_starts() if start.schedule in held]:
        for start in starts:
            pair.complete(start)
    assert len(held) == 2
    for name in held:
        assert pair.outcomes(name) == [(time, "succeeded") for time in range(3, 9)]


def test_a_true_time_out_and_a_true_skip_come_once_a_dead_node_s_lease_is_over(pair):
    starts = claimed_starts(pair, timeout=25, heartbeat_timeout=99)
    pair.tick_until(39)
    pair.other.crash()
    pair.tick_until(46)
    assert pair.outcomes(starts[0].schedule) == [(20, "running"), (40, "buffered")]
    pair.tick_until(51)
    assert pair.run(starts[0].run_id).state == "timed_out"


def test_a_connection_that_no_live_node_owns_is_waited_for(world):
    world.put(timeout=5, heartbeat_timeout=99)
    run_id = world.trigger()
    assert world.claim(run_id)
    world.stop()
    abandoned = world.broker.subscribe(topology.CALLBACK_QUEUE, lambda _: None, 10)
    world.send(topology.EVENTS, {"type": "completed", "run_id": run_id, "status": "succeeded"}, reply=False)
    world.restart()
    world.advance(20)
    assert world.run(run_id).state == "running"
    abandoned.close()
    world.advance(2)
    assert (world.run(run_id).state, world.controls()) == ("succeeded", [])


def test_a_trigger_does_not_take_the_slot_from_a_time_that_waits_for_the_proof(world):
    world.put(every=60)
    world.advance_to(60)
    world.queue("callback").hold()
    world.complete(world.last_start())
    world.advance_to(121)
    world.trigger()
    world.heal()
    assert world.outcomes() == [(60, "succeeded"), (120, "queued"), (121, "skipped: overlap")]


@pytest.mark.parametrize("delay", ["generator", "outage"])
def test_a_trigger_does_not_take_the_slot_from_a_time_that_has_not_reached_the_invoker(world, delay):
    world.put(every=60)
    world.node.freeze("generator") if delay == "generator" else world.stop()
    world.advance_to(61)
    world.send(topology.COMMANDS, {"type": "trigger", "schedule": "job"})
    world.node.thaw() if delay == "generator" else world.start()
    world.settle()
    world.complete(world.last_start())
    world.advance_to(120)
    assert world.outcomes() == [(60, "succeeded"), (61, "skipped: overlap"), (120, "queued")]


def test_late_times_leave_room_for_a_trigger_that_was_sent_during_the_outage(world):
    world.put(every=1)
    world.stop()
    world.advance(2_000)
    world.send(topology.COMMANDS, {"type": "trigger", "schedule": "job", "overlap": "allow_all"})
    world.start()
    assert sorted((start.nominal_time, start.manual) for start in world.starts()) == [
        (1, False),
        (2_000, True),
    ]


def test_while_events_are_stuck_starts_are_sent_again_and_the_wait_shows(world):
    world.put("slow", every=600, timeout=5)
    world.put(every=60)
    world.trigger("slow")
    world.advance_to(4)
    world.queue("callback").hold()
    world.queue("executor").drop()
    world.advance_to(61)
    world.queue("executor").heal()
    world.advance_to(90)
    assert (world.outcomes(), world.outcomes("slow")) == ([(60, "queued")], [(0, "queued")])
    assert world.metric("dueline_verdict_wait_seconds") == pytest.approx(85, abs=1)
    world.heal()
    assert (world.outcomes("slow"), world.metric("dueline_verdict_wait_seconds")) == ([(0, "timed_out")], 0)


def test_a_backfill_does_not_take_the_slot_from_late_times_that_wait_for_the_proof(world):
    world.put(every=60)
    world.stop()
    world.advance_to(3_601)
    world.send(topology.COMMANDS, {"type": "backfill", "schedule": "job", "from": at(0), "to": at(0)})
    world.queue("celery").hold()
    world.start()
    world.heal()
    assert world.outcomes()[:2] == [(0, "deferred"), (60, "queued")]


def restart_during_a_run(world, **definition):
    """The first hourly run is claimed, and then nothing is heard for a day."""
    world.put(every=3_600, **definition)
    world.advance_to(3_600, stride=600)
    (start,) = world.take_starts()
    assert world.claim(start)
    world.restart(down_for=86_400 + 600)
    return start


def test_a_run_that_died_in_an_outage_does_not_cost_the_catch_up_its_start(world):
    restart_during_a_run(world)
    assert "its worker has been silent" in str(world.command("why", time=at(7_200)))
    world.advance(61)
    assert world.outcomes()[:2] == [(3_600, "lost"), (7_200, "queued")]
    assert [(run.reason, run["count"]) for run in world.runs()[2:]] == [("overlap", n) for n in (1, 21, 1)]


def test_heartbeats_from_early_in_an_outage_do_not_prove_a_run_alive_at_its_end(world):
    world.put(every=3_600)
    world.advance_to(3_600, stride=600)
    (start,) = world.take_starts()
    assert world.claim(start)
    world.stop()
    world.send(topology.EVENTS, {"type": "heartbeat", "run_id": start.run_id, "time": at(3_600)})
    world.advance(4_000)
    world.start()
    world.advance(61)
    assert world.outcomes() == [(3_600, "lost"), (7_200, "queued")]


def test_a_run_that_outlived_an_outage_has_the_late_times_skipped_at_its_first_heartbeat(world):
    start = restart_during_a_run(world)
    world.advance(5)
    assert world.heartbeat(start)
    assert {outcome for _, outcome in world.outcomes()[1:]} == {"skipped: overlap"}


def test_a_trigger_waits_for_the_verdict_on_a_run_that_died_in_an_outage(world):
    world.put()
    assert world.claim(world.trigger())
    world.take_starts()
    world.restart(down_for=600)
    world.trigger()
    world.advance(61)
    assert world.outcomes() == [(0, "lost"), (600, "queued")]


def test_an_alarm_waits_longer_for_another_node_than_for_a_stuck_queue(pair):
    starts = claimed_starts(pair, sla={"expected_end_time": "+2s"}, remaining_actions=1)
    pair.other.freeze("callback")
    tell(pair, starts, type="completed", status="succeeded")
    pair.tick_until(39)
    assert pair.metric("schedule_sla_violations_total") == 0
    pair.tick_until(41)
    assert pair.metric("schedule_sla_violations_total") == 2


def test_a_run_whose_completion_is_on_its_way_is_not_told_to_stop(world):
    world.put(every=60, overlap="terminate_other")
    world.advance_to(60)
    world.queue("callback").hold()
    world.complete(world.last_start())
    world.advance_to(125)
    world.heal()
    assert (world.outcomes(), world.controls()) == ([(60, "succeeded"), (120, "queued")], [])


def test_a_node_that_reconnects_voids_the_watermarks_of_all():
    """What it held has gone back to the queue, and may be with a node whose marker has passed."""
    leases = SimpleNamespace(live_levels=lambda: {"a": 2, "b": 2}, clock_faults=dict)
    membership = Membership(leases, lambda _: SimpleNamespace(consumers=2), "a", "first")
    barrier = Barrier(0, membership, 100)

    def send(now):
        membership.begin_turn()
        assert barrier.ask(now, now)

    def hear(time, node, session):
        membership.begin_turn()
        queues = (topology.CALLBACK_QUEUE, topology.CELERY_QUEUE)
        barrier.take_in([Marker(time, stamp=Stamp(node, session, queue, False)) for queue in queues], time)
        return barrier.watermark

    for now in (100, 101):  # the first round only learns the other node's session
        send(now)
        hear(now, "b", "first")
        hear(now, "a", "first")
    assert barrier.watermark == 101
    send(110)
    assert [hear(110, "a", "first"), hear(110, "b", "second"), hear(110, "b", "second")] == [101] * 3
    send(111)
    assert [hear(111, "b", "second"), hear(111, "a", "first")] == [101, 111]
