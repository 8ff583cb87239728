"""Deadlines during a window."""

import pytest

from tests.rules.sla.helpers import END, sla, standing_violations, totals, violations
from tests.rules.windows.helpers import delete_window, finish_all, put_window
from tests.support.world_clock import at


@pytest.mark.parametrize("during", ["defer", "skip"])
def test_deadlines_still_apply_with_the_window_as_their_cause(world, during):
    world.put(at=at(10), sla=sla(end="+5s"))
    put_window(world, duration=60, during=during)
    world.advance_to(20)
    assert standing_violations(world) == [(10, END, "window")]


@pytest.mark.parametrize("during", ["defer", "skip"])
def test_waived_deadlines_raise_nothing_and_count_in_no_report(world, during):
    world.put(every=20, sla=sla(start="+2s", end="+5s"))
    put_window(world, duration=50, during=during, waive_deadlines=True)
    for time in (50, 60):
        world.advance_to(time)
        finish_all(world)
    world.advance_to(70)
    assert (violations(world), world.notices()) == ([], [])
    assert totals(world) == {"job": (2, 2, 0)}


def test_a_waiver_outlasts_its_window_s_delete_but_covers_no_later_time(world):
    world.put(every=20, sla=sla(end="+15s"), overlap="buffer_all")
    put_window(world, duration=100, waive_deadlines=True)
    world.advance_to(25)
    delete_window(world)
    world.advance_to(59)
    assert [time for time, *_ in standing_violations(world)] == [40]


@pytest.mark.parametrize(("fails", "expected"), [(True, []), (False, [1])])
def test_a_run_from_before_the_window_is_waived_only_if_the_window_held_it(world, fails, expected):
    world.put(at=at(1), sla=sla(end="+30s"), retry={"tries": 2})
    put_window(world, start=5, duration=60, waive_deadlines=True)
    world.advance_to(6)
    assert world.claim(world.last_start())
    if fails:
        world.complete(world.last_start(), "failed")
    world.advance_to(40)
    assert [time for time, *_ in standing_violations(world)] == expected


@pytest.mark.parametrize(("waives", "in_window"), [(True, []), (False, [(300, 400, "window")])])
def test_after_an_outage_the_window_s_times_are_told_from_the_others(world, waives, in_window):
    world.put(every=1, sla=sla(end="+1s"))
    put_window(world, start=300, duration=400, during="skip", waive_deadlines=waives)
    world.restart(down_for=1000.5)
    world.advance(0.25)
    assert [(each.nominal_time, each.count, each.cause) for each in violations(world)] == [
        (1, 299, "scheduler_delay"),
        *in_window,
        (700, 300, "scheduler_delay"),
    ]
    assert totals(world)["job"][0] == (599 if waives else 999)


@pytest.mark.parametrize(("deadline", "cause"), [("+20s", "window"), ("+200s", "scheduler_delay")])
def test_an_outage_is_not_blamed_on_a_window_that_ended_in_time(world, deadline, cause):
    world.put(at=at(10), sla=sla(end=deadline))
    put_window(world, duration=60)
    world.restart(down_for=300)
    world.advance(1)
    assert standing_violations(world) == [(10, END, cause)]
