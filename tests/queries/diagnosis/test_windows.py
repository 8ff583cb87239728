"""What `why`, `doctor` and the metrics say during a maintenance window, and after it."""

import pytest

from tests.rules.sla.helpers import sla
from tests.rules.windows.helpers import finish_all, put_window
from tests.support.world_clock import DAY, at


def why(world, time):
    return world.command("why", time=at(time))


def findings(world, **fields):
    found = world.command("doctor", None, **{"all_codes": True} | fields).findings
    return [(each.code, each.severity) for each in found]


def test_why_follows_a_deferred_time(world):
    world.put(at=at(10), sla=sla(start="+1s"))
    put_window(world, start=5, duration=55, waive_deadlines=True)
    assert 'window "upgrade", so it will not start before 00:01:00.' in why(world, 10).explanation
    world.advance_to(30)
    waiting = why(world, 10)
    assert 'waits for the end of the maintenance window "upgrade", at 00:01:00.' in waiting.explanation
    assert (waiting.deadlines, "`dueline window delete upgrade`" in waiting.advice[0]) == ([], True)
    world.advance_to(60)
    finish_all(world)
    assert 'It first waited 50 s for the maintenance window "upgrade".' in why(world, 10).explanation


def test_why_names_the_window_that_skipped_a_time_or_a_retry(world):
    world.put(every=10, retry={"tries": 2})
    put_window(world, start=11, duration=60, during="skip")
    world.advance_to(10.5)
    world.complete(world.last_start(), "failed")
    world.advance_to(20)
    assert 'not tried again, because of the maintenance window "upgrade"' in why(world, 10).explanation
    assert 'It was skipped for the maintenance window "upgrade"' in why(world, 20).explanation
    assert "so it will be skipped" in why(world, 30).explanation


@pytest.mark.parametrize("during", ["defer", "skip"])
@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
def test_doctor_tells_of_the_window_and_finds_no_fault_in_it_or_after_it(world, during, overlap):
    world.put(every=10, overlap=overlap)
    world.put("late-order", at=at(4))
    put_window(world, start=5, duration=100, during=during)
    world.queue("executor").hold()
    world.advance_to(6)
    world.heal()
    for time in (12, 100):
        world.advance_to(time)
        assert (findings(world), findings(world, all_codes=False)) == ([("in_window", "info")], [])
    world.advance_to(105)
    finish_all(world)
    assert findings(world) == []


def test_doctor_warns_of_a_window_that_has_lasted_a_week_but_not_of_a_pause_with_an_end(world):
    world.put(cron="0 0 1 1 *")
    world.put("paused", every=60)
    world.command("pause", "paused", until=at(30 * DAY))
    put_window(world, duration="30d")
    world.restart(down_for=8 * DAY)
    assert findings(world) == [("in_window", "warning")]


def test_a_metric_shows_whether_each_window_is_in_force(world):
    world.node.metrics.windows.clock = lambda: world.clock.now
    put_window(world, start=10, duration=10)
    values = []
    for time in (9, 10, 20):
        world.advance_to(time)
        values.append(world.metric("dueline_window_in_force", window="upgrade", during="defer"))
    assert values == [0, 1, 0]
