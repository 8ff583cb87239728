"""One try's events give the same record in every order, however often they come."""

import itertools
import random

import pytest

from dueline.broker import topology
from dueline.messages.internal import Published, decode_batch
from tests.support.world_clock import at

_IDENTITY = ("run_id", "schedule")


def events_of(run_id, status, claim):
    about = {"run_id": run_id, "worker": "w1"}
    return {
        "started": {"type": "started", "time": at(1), "claim": claim, **about},
        "half": {"type": "heartbeat", "time": at(2), "progress": 0.5, **about},
        "most": {"type": "heartbeat", "time": at(3), "progress": 0.9, **about},
        "completed": {"type": "completed", "time": at(4), "status": status, "result": 7, **about},
    }


def trigger_and_withhold_confirm(world, name):
    """Returns the run's id, and the executor's report, which the invoker has not seen."""
    withheld = []

    def withhold(message):
        if isinstance(decode_batch(message.body).items[0], Published):
            withheld.append(message)
            return []
        return [0]

    world.put(name)
    world.queue("invoker", name).fate = withhold
    run_id = world.trigger(name)
    world.queue("invoker", name).heal()
    (confirm,) = withheld
    return run_id, confirm


@pytest.mark.parametrize(("status", "claim"), [("succeeded", "a"), ("failed", None)])
@pytest.mark.parametrize("one_turn", [False, True])
def test_every_order_with_duplicates_gives_one_record(world, status, claim, one_turn):
    chance = random.Random(1)
    orders = list(itertools.permutations(["confirm", "started", "half", "most", "completed"]))
    runs = [trigger_and_withhold_confirm(world, f"job{number}") for number in range(len(orders))]
    world.advance(5)

    for (run_id, confirm), first_arrivals in zip(runs, orders, strict=True):
        order = list(first_arrivals)
        for name in chance.choices(first_arrivals, k=4):
            order.insert(chance.randint(order.index(name) + 1, len(order)), name)
        events = events_of(run_id, status, claim)
        if one_turn:
            world.node.freeze("invoker")
        for name in order:
            if name == "confirm":
                world.broker.publish(confirm)
            else:
                world.send(topology.EVENTS, events[name], reply=False)
        world.node.thaw()
        world.settle()
    world.advance(100)

    records = [{k: v for k, v in run.items() if k not in _IDENTITY} for run in world.runs(None)]
    assert records == [records[0]] * len(orders)
    expected = {
        "state": status,
        "sent_time": 0,
        "start_time": 1,
        "close_time": 4,
        "progress": 0.9,
        "result": 7,
    }
    assert expected.items() <= records[0].items()
    assert len(world.starts()) == len(orders)
    assert world.metric("schedule_runs_total") == world.metric("schedule_action_success_total") == len(orders)
    assert world.timer("schedule_pickup_latency") == world.timer("schedule_callback_latency") == (120, 120)
    assert {summary.info.action_count for summary in world.listing("list_schedules")} == {1}
