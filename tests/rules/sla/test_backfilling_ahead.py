"""A backfill runs no time that has not come, and no run meets a deadline in advance."""

import pytest

from dueline.rules.runs import backfills
from tests.rules.runs.helpers import nominal_times, work_off
from tests.rules.sla.helpers import END, sla, standing_violations
from tests.support.world_clock import at


@pytest.mark.parametrize(("first", "ran", "left_out"), [(-120, [-120, -60, 0], 3), (60, [], 3), (170, [], 1)])
def test_the_reply_counts_what_is_left_out(world, first, ran, left_out):
    world.put(every=60, paused=True)
    reply = world.command("backfill", **{"from": at(first), "to": at(180)})
    world.advance_to(200)

    assert (nominal_times(work_off(world)), reply.left_out) == (ran, left_out)
    assert world.describe().backfills == []


def test_a_run_that_an_older_node_sent_early_meets_no_deadline(world, monkeypatch):
    monkeypatch.setattr(backfills, "leave_out_future", lambda _table, _first, last, _now: (last, 0))
    world.put(every=60, sla=sla(end="+30s"))
    world.backfill(60, 60)
    assert nominal_times(work_off(world)) == [60]
    world.advance_to(100)

    assert standing_violations(world) == [(60, END, "no_worker")]
