"""Alarms when a queue that is bound to `dueline.notices` is full, or has no leader."""

import json
from collections import Counter

import pytest

from dueline.actors.runtime import outbox_relay
from dueline.broker import topology
from dueline.broker.transport import Receipt
from tests.rules.sla.helpers import sla


def answer_with(world, outcome):
    """The queues that have room still get each notice."""
    queue = world.broker.queues[topology.NOTICES]
    offer = queue.offer
    queue.offer = lambda message: Receipt(outcome, offer(message).time)


def copies(world, queue):
    notices = (json.loads(message.body) for message in world.broker.queues[queue].history)
    return list(Counter(each["nominal_time"] for each in notices if each["type"] == "SLA_ALARM").values())


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(outbox_relay, "_NOTICES_AT_ONCE", 2)
    monkeypatch.setattr(outbox_relay, "_NOTICES_AFTER_FAILURE", 1)


def test_a_refused_alarm_is_repeated_once_and_holds_up_no_other(world):
    answer_with(world, "rejected")
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(313)
    assert copies(world, topology.NOTICES) == [2, 2, 2, 2, 1]


def test_an_alarm_waits_for_room_in_the_alerts_queue_across_a_restart(world):
    answer_with(world, "rejected")
    world.broker.queues[topology.ALERTS_QUEUE].refuse()
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(335)
    world.restart()
    world.heal()
    world.advance_to(355)
    assert (copies(world, topology.NOTICES), copies(world, topology.ALERTS_QUEUE)) == ([2] * 5, [1] * 5)


def test_an_alarm_is_not_owed_for_ever(world, monkeypatch):
    monkeypatch.setattr(outbox_relay, "_MAX_OWED_SECONDS", 60)
    answer_with(world, "rejected")
    world.broker.queues[topology.ALERTS_QUEUE].refuse()
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(160)
    world.heal()
    world.advance_to(170)
    assert copies(world, topology.ALERTS_QUEUE) == [1]


def test_alarms_go_round_a_queue_that_never_answers(world):
    answer_with(world, "unknown")
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(320)
    assert copies(world, topology.ALERTS_QUEUE) == [1] * 5
