"""`why`, for a time that has no row, and the ways to name a time."""

import pytest

from tests.queries.diagnosis.helpers import why, work
from tests.support.world_clock import DAY, HOUR, at


@pytest.mark.parametrize(
    ("definition", "time", "outcome", "words"),
    [
        ({}, 600, "future", "in 8 min"),
        ({}, 61, "never_due", "The nearest due times are 00:01:00 and 00:02:00."),
        ({}, -60, "before_creation", "not created until Mon 2030-01-07 00:00:00"),
        ({"start": at(100)}, 60, "before_start", "before its `start`, 00:01:40"),
        ({"end": at(100)}, 120, "after_end", "after its `end`, 00:01:40"),
        ({"skip": {"minute": 1}}, 60, "excluded", "`skip` excludes it"),
        ({"holidays": ["2030-01-07"]}, 60, "excluded", "`holidays`"),
        ({"paused": True}, 60, "paused", "by its definition"),
        ({"remaining_actions": 1}, 120, "exhausted", "had used the 1 run"),
        ({"jitter": 50}, 120, "held_by_jitter", "Jitter holds it back until"),
        ({"every": None}, 60, "never_due", "runs only when triggered"),
    ],
)
def test_a_time_without_a_run(world, definition, time, outcome, words):
    world.put(**{"every": 60, **definition})
    world.advance_to(120)
    found = why(world, time)
    assert (found.outcome, found.run_id, found.state) == (outcome, None, None)
    assert words in found.explanation


def test_a_pause_that_is_over_and_the_definition_of_that_time(world):
    world.put(every=60)
    world.advance_to(30)
    world.command("pause", note="moving\nthe database")
    world.advance_to(90)
    assert "dueline resume job" in why(world).advice[0]
    world.command("resume")
    world.put(every=50)
    found = why(world, 60)
    assert found.explanation == (
        "job has no run for Mon 2030-01-07 00:01:00 UTC. The schedule was paused at 00:00:30 by a `pause` "
        'command, with the note "moving the database". It was resumed at 00:01:30.'
    )
    assert "The present one does include the time." in why(world, 50).explanation


def test_a_deleted_schedule_still_answers(world):
    world.put(every=10)
    work(world, 15)
    world.command("delete_schedule")
    world.advance_to(25)
    assert (why(world).nominal_time, why(world).state) == (10, "succeeded")
    assert why(world, 20).outcome == "deleted"


def test_a_time_that_is_overdue(world):
    world.put(every=10)
    world.node.freeze("generator")
    world.advance_to(18)
    assert "8 s overdue: the scheduler is late" in why(world).explanation
    world.store.leases.release(world.node.fences[world.shard_of()])
    assert "no live node owns its shard" in why(world).explanation


def test_a_time_behind_a_cursor_in_the_future(world):
    world.step_clock(3 * DAY)
    world.put(every="1h")
    world.step_clock(-3 * DAY)
    assert why(world, HOUR).outcome == "cursor_in_future"


def test_a_row_that_has_been_pruned(world):
    world.put(every="100d", protocol="send")
    due = int(world.describe().next_times[0])
    world.advance_to(due + 1, stride=DAY)
    assert why(world, due).outcome == "recorded"
    world.advance(95 * DAY, stride=5 * DAY)
    assert why(world, due).outcome == "pruned"


def test_spellings_of_a_time_in_the_schedule_s_zone(world):
    world.put(cron="30 14 * * *", timezone="Asia/Tokyo")
    world.restart(down_for=DAY + HOUR)  # Tuesday, 10:00 in Tokyo
    spellings = (
        "14:30",
        "2:30pm",
        "yesterday 14:30",
        "Yesterday",
        "2030-01-07",
        "7 Jan 2030 14:30",
        "2h ago",
    )
    for written in (*spellings, "2030-01-07T05:30:00Z", "05:30Z", "1893994200", 1893994200.0, None):
        assert why(world, written).nominal_time == 5.5 * HOUR, written
    assert "Mon 2030-01-07 14:30:00 JST" in why(world).explanation


@pytest.mark.parametrize(
    ("fields", "code", "start"),
    [
        ({"time": "teatime"}, "invalid", "time: expected a date or time"),
        ({"time": "25:00"}, "invalid", "time: "),
        ({"time": "ages ago"}, "invalid", "time: "),
        ({"time": "99999 days ago"}, "invalid", "time: "),
        ({"time": 1e300}, "invalid", "time: "),
        ({"schedule": "nameless"}, "not_found", ""),
        ({"run_id": "default/job~b1"}, "invalid", "run_id: "),
        ({"run_id": "default/job@2030-01-07T00:00:00Z~t9"}, "not_found", "run_id: "),
    ],
)
def test_bad_questions(world, fields, code, start):
    world.put(every=10)
    error = world.request({"type": "why", "schedule": "job", **fields}).error
    assert (error.code, error.message[: len(start)]) == (code, start)


@pytest.mark.parametrize("time", ["1970-01-01T00:00:00Z", "2100-12-31", "9999-12-31T23:59:59Z", "9999-12-31"])
def test_the_ends_of_time_get_an_answer_or_a_refusal(world, time):
    world.put(cron="0 0 * * *", timezone="Pacific/Auckland", sla={"expected_end_time": "08:00+1d"})
    reply = world.request({"type": "why", "schedule": "job", "time": time})
    assert reply.result.explanation if reply.ok else reply.error.message.startswith("time: ")
