"""When deadlines fall. Berlin's clocks change on 2030-03-31 and 10-27, and New York's on 03-10 and 11-03."""

from datetime import datetime

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.rules.sla.deadlines import checks_of
from tests.rules.sla.helpers import END, START, leap_to, sla, totals, violations
from tests.support.world_clock import DAY, HOUR, MINUTE, since_origin


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def last_deadline(zone, nominal, start=None, end=None):
    check = checks_of(read_definition({"timezone": zone, "sla": sla(start, end)}))[-1]
    return check.time_for(int(seconds(nominal)))


@pytest.mark.parametrize(
    ("nominal", "start", "end", "expected"),
    [
        ("2030-01-07T02:00+01:00", None, "08:00", "2030-01-07T08:00+01:00"),
        ("2030-01-07T02:00+01:00", "02:00", None, "2030-01-07T02:00+01:00"),
        ("2030-01-07T02:00:59+01:00", "02:00", None, "2030-01-07T02:00+01:00"),
        ("2030-01-07T02:01+01:00", "02:00", None, "2030-01-08T02:00+01:00"),
        ("2030-01-07T02:00:01+01:00", "02:00:00", None, "2030-01-08T02:00+01:00"),
        # Midnight.
        ("2030-01-07T23:00+01:00", "23:30", "01:30", "2030-01-08T01:30+01:00"),
        ("2030-12-31T23:00+01:00", None, "00:00", "2031-01-01T00:00+01:00"),
        ("2030-01-07T01:00+01:00", "23:30", "01:30", "2030-01-08T01:30+01:00"),
        ("2030-01-07T01:00+01:00", "+2h", "02:00", "2030-01-08T02:00+01:00"),
        ("2030-01-07T01:00+01:00", "02:00", "02:00", "2030-01-07T02:00+01:00"),
        # Days count from the local date, which here is not UTC's.
        ("2030-01-07T00:30+01:00", None, "08:00+1d", "2030-01-08T08:00+01:00"),
        ("2030-01-07T23:00+01:00", None, "08:00+1d", "2030-01-08T08:00+01:00"),
        ("2030-01-07T23:00+01:00", None, "00:00+2d", "2030-01-09T00:00+01:00"),
        ("2030-01-07T02:00+01:00", "08:00+1d", "09:00", "2030-01-08T09:00+01:00"),
        # The clock skips 02:00 to 02:59.
        ("2030-03-30T23:00+01:00", None, "08:00", "2030-03-31T08:00+02:00"),
        ("2030-03-30T23:00+01:00", None, "+9h", "2030-03-31T09:00+02:00"),
        ("2030-03-31T01:00+01:00", None, "02:30", "2030-03-31T03:00+02:00"),
        ("2030-03-31T03:00+02:00", "02:45", None, "2030-03-31T03:00+02:00"),
        ("2030-03-31T01:00+01:00", "02:15", "02:45", "2030-03-31T03:00+02:00"),
        ("2030-03-30T01:00+01:00", None, "02:30+1d", "2030-03-31T03:00+02:00"),
        # The clock repeats 02:00 to 02:59.
        ("2030-10-26T23:00+02:00", None, "08:00", "2030-10-27T08:00+01:00"),
        ("2030-10-26T23:00+02:00", None, "+9h", "2030-10-27T07:00+01:00"),
        ("2030-10-27T01:00+02:00", None, "02:30", "2030-10-27T02:30+02:00"),
        ("2030-10-27T02:45+02:00", None, "02:30", "2030-10-28T02:30+01:00"),
        ("2030-10-26T01:00+02:00", None, "08:00+1d", "2030-10-27T08:00+01:00"),
    ],
)
def test_in_berlin(nominal, start, end, expected):
    assert last_deadline("Europe/Berlin", nominal, start, end).expected_time == seconds(expected)


@pytest.mark.parametrize(
    ("zone", "nominal", "end", "expected"),
    [
        ("America/New_York", "2030-03-09T22:00-05:00", "02:30", "2030-03-10T03:00-04:00"),
        ("America/New_York", "2030-11-02T22:00-04:00", "01:30", "2030-11-03T01:30-04:00"),
        # This day has no midnight.
        ("America/Santiago", "2030-09-07T12:00-04:00", "00:30+1d", "2030-09-08T01:00-03:00"),
        ("Australia/Lord_Howe", "2030-10-06T01:00+10:30", "02:15", "2030-10-06T02:30+11:00"),
    ],
)
def test_elsewhere(zone, nominal, end, expected):
    assert last_deadline(zone, nominal, end=end).expected_time == seconds(expected)


@pytest.mark.parametrize(
    ("deadline", "last_in_time", "first_late"),
    [("00:01", 119.99, 120), ("00:01:10", 70.99, 71), ("+10s", 70, 70.01)],
)
def test_a_clock_time_includes_its_last_unit_and_a_delay_is_exact(world, deadline, last_in_time, first_late):
    for name in ("punctual", "late"):
        world.put(name, cron="1 0 * * *", sla=sla(deadline))
    world.advance_to(last_in_time - 0.001)
    assert violations(world, None) == []

    world.advance_to(first_late)
    world.claim(world.run(60, "punctual"), time=last_in_time)
    world.claim(world.run(60, "late"), time=first_late)

    assert [v.schedule for v in violations(world, None, state="standing")] == ["late"]


@pytest.mark.parametrize(
    "due_times",
    [
        ["2030-03-30T02:30+01:00", "2030-03-31T03:00+02:00", "2030-04-01T02:30+02:00"],
        ["2030-10-26T02:30+02:00", "2030-10-27T02:30+02:00", "2030-10-28T02:30+01:00"],
    ],
)
def test_scenario_26_punctual_runs_across_a_clock_change_raise_no_alarm(world, due_times):
    leap_to(world, since_origin(due_times[0]) - HOUR)
    world.put(cron="30 2 * * *", timezone="Europe/Berlin", sla=sla("02:45", "04:00"))
    for due in map(since_origin, due_times):
        leap_to(world, due)
        start = world.last_start()
        assert start.nominal_time == due and world.claim(start)
        world.advance(20)
        world.complete(start)
    world.advance(DAY / 2, stride=HOUR)

    assert world.notices("sla") == []
    assert totals(world) == {"job": (6, 6, 0)}


def test_scenario_28_an_end_after_midnight_falls_on_the_next_day(world):
    world.put(cron="0 23 * * *", sla=sla("23:30", "01:30"))
    leap_to(world, 23 * HOUR)
    leap_to(world, DAY + HOUR + 30 * MINUTE + 59)
    assert [v.violation_type for v in violations(world)] == [START]

    world.advance(1)

    assert [(v.violation_type, v.expected_time) for v in violations(world)] == [
        (START, 23.5 * HOUR),
        (END, DAY + 1.5 * HOUR),
    ]
