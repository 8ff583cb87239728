"""A pause with an end, and a second pause."""

import pytest

from tests.rules.sla.helpers import START, sla, standing_violations
from tests.support.world_clock import ORIGIN, at


def pause(world, until=None, **fields):
    return world.command("pause", until=until and at(until), **fields).get("warning")


def end_of_pause(world):
    until = world.describe().paused_until
    return until and until.timestamp() - ORIGIN


def test_it_ends_at_its_instant_and_a_time_that_is_due_then_runs(world):
    world.put(every=10, protocol="send")
    pause(world, 30, note="upgrade")
    found = world.describe()
    assert (found.paused, end_of_pause(world), found.next_times[0]) == (True, 30, 30)
    world.advance_to(30)
    assert (world.outcomes(), world.run(30).sent_time) == ([(30, "sent")], 30)
    assert (world.describe().paused, end_of_pause(world)) == (False, None)


def test_after_an_outage_the_times_since_its_end_are_due_and_have_their_deadlines(world):
    world.put(every=10, overlap="allow_all", sla=sla(start="+1s"))
    pause(world, 25)
    world.restart(down_for=45)
    assert world.outcomes() == [(30, "queued"), (40, "queued")]
    assert [each[:2] for each in standing_violations(world)] == [(30, START), (40, START)]
    assert "The pause reached its end at 00:00:25." in world.command("why", time=at(20)).explanation


@pytest.mark.parametrize(
    ("first", "second", "end", "warning"),
    [
        (None, 20, None, "stays paused until it is resumed"),
        (20, None, None, None),
        (20, 40, 40, None),
        (40, 20, 40, "stays paused until 20"),
    ],
)
def test_a_schedule_stays_paused_for_as_long_as_anyone_asked(world, first, second, end, warning):
    world.put(every=10)
    pause(world, first)
    answer = pause(world, second)
    assert warning in answer if warning else answer is None
    world.advance_to(39)
    assert (world.describe().paused, end_of_pause(world)) == (True, end)
    world.advance_to(40)
    assert world.describe().paused is (end is None)


@pytest.mark.parametrize("then", ["resume and pause", "paused = true", "a failure"])
def test_it_does_not_end_a_pause_that_something_else_has_made(world, then):
    world.put(every=10, pause_on_failure=True)
    world.advance_to(10)
    pause(world, 30)
    if then == "resume and pause":
        world.command("resume")
        pause(world)
    elif then == "paused = true":
        world.put(every=10, paused=True)
    else:
        world.complete(world.last_start(), "failed")
    world.advance_to(60)
    assert (world.describe().paused, len(world.starts())) == (True, 1)


def test_it_outlasts_an_edit(world):
    world.put(every=10, protocol="send")
    pause(world, 30)
    world.put(every=7, protocol="send")
    world.advance_to(36)
    assert [30 <= time <= 36 for time, _ in world.outcomes()] == [True]


def test_an_end_that_has_passed_is_refused_and_one_without_an_offset_is_in_the_schedule_s_zone(world):
    world.put(every=10, timezone="Asia/Tokyo")
    reply = world.request({"type": "pause", "schedule": "job", "until": at(0)})
    assert (reply.error.message.startswith("until: "), world.describe().paused) == (True, False)
    world.command("pause", until="2099-01-01T09:00:00")
    assert ORIGIN + end_of_pause(world) == 4_070_908_800


def test_a_second_pause_warns_and_keeps_the_first_one_s_note_until_the_resume(world):
    world.put(every=10)
    assert pause(world, note="do not resume") is None
    assert pause(world, note="do not resume") is pause(world) is None
    for note in "abcde":
        assert "had the note" in pause(world, note=note)
    assert (world.describe().note, world.describe().earlier_notes) == ("e", ["do not resume", "c", "d"])
    world.command("resume")
    assert world.describe().earlier_notes == []


def test_the_history_has_the_pause_with_its_end_and_dueline_s_own_resume(world):
    world.put(every=10)
    pause(world, 30)
    world.advance_to(31)
    resumed, paused, _ = world.listing("list_history")
    assert (resumed.action, resumed.by, paused.action) == ("resume", "dueline", "pause")
    assert "until" in paused.details


def test_why_tells_a_time_in_the_pause_from_one_after_its_end(world):
    world.put(every=10)
    pause(world, 30)
    assert [world.command("why", time=at(time)).outcome for time in (20, 30)] == ["paused", "future"]


def test_it_ends_even_while_workers_events_are_stuck(world):
    world.put(every=100, sla=sla(start="+5s"))
    pause(world, 30)
    world.advance(1)
    world.queue("callback").hold()
    world.advance_to(130)
    assert [start.nominal_time for start in world.starts()] == [100]
    assert [each[:2] for each in standing_violations(world)] == [(100, START)]
