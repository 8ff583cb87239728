"""What a rerun or a skip does to its time's deadlines."""

import pytest

from tests.rules.runs.helpers import first_start, nominal_times, work_off
from tests.rules.runs.test_reruns import rerun
from tests.rules.runs.test_skips import SKIPPED, skip


def test_a_rerun_meets_the_deadline(world):
    world.complete(first_start(world, sla={"expected_end_time": "+30s"}), "failed")
    world.complete(*rerun(world, 60))
    world.advance_to(100)
    assert not world.notices("sla.alarm")
    assert world.notices("sla")[-1].incident.open is False


def test_the_next_time_is_skipped_through_an_edit_and_a_restart_and_raises_no_alarm(world):
    sla = {"expected_start_time": "+5s", "expected_end_time": "+20s"}
    world.put(every=60, sla=sla)
    skip(world, note="the feed is down")
    world.put(every=60, sla=sla, input="edited")
    world.restart()
    world.advance_to(120)
    assert nominal_times(work_off(world)) == [120]
    assert world.outcomes() == [(60, SKIPPED), (120, "succeeded")]
    assert world.run(60).skip_note == "the feed is down"
    assert not world.notices()


@pytest.mark.parametrize(("skip_at", "alarms"), [(70, 0), (100, 1)])
def test_a_failed_run_keeps_its_row_and_is_excused_only_before_its_deadline(world, skip_at, alarms):
    world.complete(first_start(world, sla={"expected_end_time": "+30s"}), "failed")
    world.advance_to(skip_at)
    skip(world, 60)
    world.advance_to(110)
    world.backfill(60, 60, only="unsuccessful")
    assert [(run.state, run.skip_time) for run in world.runs()] == [("failed", skip_at)]
    assert len(world.notices("sla.alarm")) == alarms
    assert [each.resolution for each in world.notices("run.recovered")] == ["skipped"]
    assert [(row.met, row.breached) for row in world.command("sla_report").groups] == [(0, 1)] * alarms
