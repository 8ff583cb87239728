"""What `why` and `doctor` say of starts that wait for upstreams."""

import pytest

from dueline.actors.gateway.graph_check import GraphCheck
from tests.rules.upstreams.helpers import succeed
from tests.support.world_clock import at


def why(world, time=60):
    return world.command("why", "down", time=at(time))


def findings(world):
    return {each.code: each for each in world.command("doctor", None, all_codes=True).findings}


def test_why_follows_a_wait_from_the_upstream_s_run_to_the_miss(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up")
    world.advance_to(70)
    told = why(world).explanation
    assert "It has waited 10 s for its upstream up." in told
    assert "which is queued" in told and "it will be missed" in told
    world.complete(world.last_start(), "failed")
    world.advance_to(121)
    missed = why(world)
    assert "when its wait for its upstream up timed out" in missed.explanation
    assert "which failed" in missed.explanation
    assert "`dueline rerun default/up@" in missed.advice[0]


@pytest.mark.parametrize(
    ("upstream", "words"),
    [
        (None, "The upstream up does not exist."),
        ({}, "has no due time to match"),
        ({"every": 60, "paused": True}, "fell in that schedule's pause"),
        ({"every": 600}, "was before that schedule was created"),
    ],
)
def test_why_says_why_the_upstream_has_no_run(world, upstream, words):
    if upstream is not None:
        world.put("up", **upstream)
    world.put("down", every=60, after="up")
    world.advance_to(70)
    assert words in why(world).explanation


def test_why_tells_of_a_wait_that_is_over_and_of_what_a_run_went_without(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up", upstream_timeout=30, on_upstream_timeout="run")
    world.advance_to(70)
    succeed(world, 60)
    world.complete(world.last_start())
    assert "It first waited 10 s for its upstream up." in why(world).explanation
    assert [(span.phase, span.seconds) for span in why(world).timeline][1] == ("upstream", 10)
    world.advance_to(151)
    assert "so it went without up, due" in why(world, 120).explanation


def test_doctor_finds_a_cycle_that_two_puts_at_once_let_through(world, monkeypatch):
    world.put("up", every=60, after="down")
    with monkeypatch.context() as patch:
        patch.setattr(GraphCheck, "check", lambda *_: None)
        world.put("down", every=60, after="up")
    world.advance_to(130)
    cycle = findings(world)["upstream_cycle"]
    assert (cycle.severity, cycle.schedule_count) == ("critical", 2)
    assert any("down after up after down" in each.detail for each in cycle.schedules)
    world.put("up", every=60)
    assert "upstream_cycle" not in findings(world)


def test_doctor_finds_an_upstream_that_has_gone(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up")
    assert findings(world) == {}
    world.command("delete_schedule", "up")
    (finding,) = findings(world).values()
    assert (finding.code, finding.severity) == ("unknown_upstream", "warning")
    assert finding.schedules[0].detail == 'its upstream "up" does not exist'
