"""sla_report."""

import pytest

from tests.rules.sla.helpers import END, START, leap_to, report, sla, totals, work
from tests.support.world_clock import DAY, HOUR, at


@pytest.fixture
def world(world):
    """Two days of three schedules, all due at 22:00 UTC. That is 07:00 of the next day in Tokyo."""
    daily = {"every": "1d", "offset": "22h", "sla": sla(end="+30s")}
    world.put("good", **daily, labels={"team": "data"})
    world.put("poor", **daily)
    world.put("tokyo", "asia", **daily, labels={"team": "data"}, timezone="Asia/Tokyo")
    for day, endings in enumerate(
        [
            [("good", 5, "succeeded"), ("tokyo", 6, "succeeded"), ("poor", 42, "succeeded")],
            [("poor", 1, "failed"), ("good", 20, "succeeded"), ("tokyo", 33, "succeeded")],
        ]
    ):
        due = day * DAY + 22 * HOUR
        leap_to(world, due)
        starts = {start.schedule: start for start in world.take_starts()}
        assert all(map(world.claim, starts.values()))
        for name, seconds, status in endings:
            world.advance_to(due + seconds)
            world.complete(starts[name], status)
    return world


def test_groupings(world):
    assert totals(world) == {"good": (2, 2, 0), "poor": (2, 0, 2)}
    assert list(totals(world, namespace="*")) == ["asia/tokyo", "default/good", "default/poor"]
    assert totals(world, namespace="*", by="namespace") == {"asia": (2, 1, 1), "default": (4, 2, 2)}
    assert totals(world, namespace="*", by="label:team") == {"data": (4, 3, 1), None: (2, 0, 2)}
    assert totals(world, namespace="*", by="day") == {
        "2030-01-07": (2, 1, 1),
        "2030-01-08": (3, 2, 1),
        "2030-01-09": (1, 0, 1),
    }


def test_selections(world):
    assert totals(world, schedule="poor") == {"poor": (2, 0, 2)}
    assert totals(world, labels={"team": "data"}, by="label:team") == {"data": (2, 2, 0)}
    assert totals(world, schedule="absent") == {}


def test_dates_are_in_each_schedules_own_calendar_and_instants_are_not(world):
    def between(since, until):
        return totals(world, namespace="*", labels={"team": "data"}, since=since, until=until)

    assert between("2030-01-07", "2030-01-07") == {"default/good": (1, 1, 0)}
    assert between("2030-01-09", None) == between("2030-01-09 12:00", None) == {"asia/tokyo": (1, 0, 1)}
    assert between(at(DAY), at(2 * DAY)) == {"asia/tokyo": (1, 0, 1), "default/good": (1, 1, 0)}


def test_causes_and_worst_margins(world):
    good, poor = (group.deadlines[0] for group in report(world))

    assert (good.compliance, good.causes) == (100, {})
    assert (good.worst_margin.seconds, good.worst_margin.nominal_time) == (10, DAY + 22 * HOUR)
    assert (poor.compliance, poor.causes) == (0, {"job_slow": 1, "job_failed": 1})
    assert report(world, namespace="*", by="label:team")[0].deadlines[0].worst_margin == {
        "seconds": -3,
        "namespace": "asia",
        "schedule": "tokyo",
        "nominal_time": DAY + 22 * HOUR,
    }


def test_it_is_the_same_without_the_ledger(world):
    before = report(world, namespace="*")
    world.store._database.run_script("DELETE FROM runs")
    world.restart()

    assert world.runs(None, namespace="*") == []
    assert report(world, namespace="*") == before


def test_an_instant_within_a_day_takes_all_of_that_day(world):
    world.put("often", "other", every=60, sla=sla("+10s", "+20s"))
    first = DAY + 22 * HOUR + 60
    for due, seconds in ((first, 1), (first + 60, 25), (first + 120, 1)):
        work(world, due, seconds)
    world.advance(30)

    (group,) = report(world, namespace="other")
    assert [(d.violation_type, d.due, d.compliance) for d in group.deadlines] == [
        (START, 3, 100),
        (END, 3, 66.66),
    ]
    assert report(world, namespace="other", since=at(first + 120)) == [group]
    assert report(world, namespace="other", until=at(first)) == [group]


def test_bad_queries_are_refused_by_name(world):
    for key, value in [
        ("by", "week"),
        ("by", "label:"),
        ("by", "day:x"),
        ("since", "soon"),
        ("until", "2030-02-30"),
    ]:
        error = world.request({"type": "sla_report", key: value}).error
        assert (error.code, error.message.partition(":")[0]) == ("invalid", key)
