"""A streak of failures and misses is one incident, which one RUN_RECOVERED ends."""

import msgspec
import pytest
from jsonschema import Draft202012Validator

from dueline.broker import topology
from dueline.messages.schemas import generate_schemas
from dueline.rules.runs.model import ScheduleRecord
from tests.rules.paging.helpers import published, story
from tests.rules.runs.helpers import first_start
from tests.rules.sla.helpers import sql
from tests.support.world import World

FAILED, MISSED, PAUSED = ("RUN_FAILED", True), ("RUN_MISSED", True), ("SCHEDULE_PAUSED", True)
RECOVERED, DELETED = ("RUN_RECOVERED succeeded", False), ("RUN_RECOVERED deleted", False)


def run_once(world, status="succeeded", **fields):
    world.advance(1)
    world.complete(world.trigger(), status, **fields)


def test_each_streak_has_one_recovery_whatever_restarts_meanwhile(world):
    world.put(labels={"team": "data"})
    for status in ("succeeded", "failed", "cancelled", "failed", "succeeded", "succeeded", "failed"):
        run_once(world, status)
        world.restart()
    assert story(world) == [FAILED, FAILED, RECOVERED, FAILED]
    states = [notice["incident"] for notice in published(world)]
    assert [(state["key"], state["count"]) for state in states] == [
        ("default/job#runs", n) for n in (1, 2, 2, 1)
    ]
    sequences = [state["sequence"] for state in states]
    assert sequences == sorted(set(sequences))
    assert [state["first_sequence"] for state in states] == [sequences[0]] * 3 + sequences[3:]
    validator = Draft202012Validator(generate_schemas()["notice.json"])
    for notice in published(world):
        validator.validate(notice)
        assert (notice["labels"], notice["kind"][:4]) == ({"team": "data"}, "run.")
    changes = [world.metric("dueline_incidents_total", change=change) for change in ("opened", "closed")]
    assert changes == [2, 1]


@pytest.mark.parametrize("protocol", ["dueline", "send"])
def test_misses_end_with_a_success_or_with_a_start_that_nobody_reports_on(world, protocol):
    world.put(every=60, catchup_window=10, protocol=protocol)
    world.restart(down_for=200)
    assert story(world) == [MISSED]
    world.advance_to(241)
    if protocol == "dueline":
        world.complete(world.last_start())
    assert (story(world), published(world)[1]["incident"]["count"]) == ([MISSED, RECOVERED], 3)


def test_a_pause_on_failure_is_not_over_before_the_resume(world):
    world.put(pause_on_failure=True)
    run_once(world, "failed")
    run_once(world)
    assert story(world) == [FAILED, PAUSED]
    world.command("resume")
    assert story(world)[2:] == [RECOVERED]

    run_once(world, "failed")
    world.command("resume")
    assert story(world)[3:] == [FAILED, PAUSED]


def test_deleting_closes_the_incident_and_that_of_a_run_which_fails_afterwards(world):
    world.put()
    run_once(world, "failed")
    world.claim(running := world.trigger())
    world.command("delete_schedule")
    world.advance(1)
    world.complete(running, "failed")
    assert story(world) == [FAILED, DELETED] * 2


def test_a_success_that_corrects_a_loss_recovers(world):
    start = first_start(world, heartbeat_timeout=10)
    world.claim(start)
    world.advance(20)
    world.complete(start, time=62)
    assert story(world) == [FAILED, RECOVERED]


@pytest.mark.parametrize(("last", "expected"), [("failed", [FAILED]), ("succeeded", [FAILED, RECOVERED])])
def test_runs_count_in_the_order_that_they_ended_and_not_that_of_their_reports(world, last, expected):
    world.put(overlap="allow_all")
    earlier, later = world.trigger(), world.trigger()
    world.advance(10)
    world.complete(later, last, time=8)
    world.complete(earlier, "succeeded" if last == "failed" else "failed", time=4)
    assert story(world) == expected


def test_a_worker_whose_clock_is_behind_neither_fakes_nor_hides_a_recovery(world):
    world.put()
    world.advance(100)
    run_once(world)
    run_once(world, "failed", time=50)
    assert story(world) == [FAILED]
    run_once(world, time=20)
    assert story(world) == [FAILED, RECOVERED]


@pytest.fixture
def on_sqlite(tmp_path):
    with World(tmp_path) as world:
        yield world


def stored_record(folder):
    [(record,)] = sql(folder, "SELECT record FROM schedules")
    return msgspec.msgpack.decode(record)


def test_an_incident_that_an_older_node_dropped_is_closed_once(on_sqlite, tmp_path):
    world = on_sqlite
    world.put()
    run_once(world, "failed")
    known = ScheduleRecord.__struct_fields__.index("incident")
    sql(
        tmp_path,
        f"UPDATE schedules SET record = x'{msgspec.msgpack.encode(stored_record(tmp_path)[:known]).hex()}'",
    )
    world.restart()
    run_once(world)
    run_once(world)
    assert story(world) == [FAILED, RECOVERED]


def test_a_healthy_schedule_has_no_incident_to_store_or_announce(on_sqlite, tmp_path):
    world = on_sqlite
    world.complete(first_start(world))
    assert stored_record(tmp_path)[ScheduleRecord.__struct_fields__.index("incident") :][:2] == [None, 0]
    assert published(world) == []


def test_a_failure_waits_in_the_store_while_the_queue_of_failures_is_full(world):
    for queue in (topology.NOTICES, topology.FAILURES_QUEUE):
        world.broker.queues[queue].refuse()
    world.put()
    run_once(world, "failed")
    world.advance(60)
    world.heal()
    world.advance(5)
    kept = [world.broker.queues[queue].history for queue in (topology.FAILURES_QUEUE, topology.ALERTS_QUEUE)]
    assert [[message.type for message in each] for each in kept] == [["RUN_FAILED"], []]


def test_a_failure_that_was_never_announced_has_no_recovery(world):
    world.put(claims=True)
    run_id = world.trigger()
    world.command("delete_schedule")
    world.advance(30)
    world.put()
    world.complete(run_id, "failed")
    run_once(world)
    assert (world.outcomes(), story(world)) == ([(0, "failed"), (31, "succeeded")], [])
