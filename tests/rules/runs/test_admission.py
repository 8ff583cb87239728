"""Every start passes the gate, so a check that is added there misses none."""

import pytest

from dueline.rules.runs import admission
from dueline.rules.runs.overlap import pass_slot
from tests.rules.runs.helpers import first_start, work_off


@pytest.mark.parametrize("overlap", ["buffer_all", "allow_all"])
def test_lone_starts_retries_triggers_and_backfills_all_pass_the_gate(world, monkeypatch, overlap):
    passed = []

    def noted(draft, starts):
        for run in pass_slot(draft, starts):
            passed.append((run.run_id, run.current_try.number))
            yield run

    monkeypatch.setattr(admission, "pass_slot", noted)
    world.complete(first_start(world, overlap=overlap, retry={"tries": 2, "backoff": 1}), "failed")
    world.advance(2)
    world.complete(world.last_start())
    world.trigger()
    world.backfill(-120, -60)
    work_off(world)
    sent = [(start.run_id, start.try_number) for start in world.starts()]
    assert sorted(number for _, number in sent) == [1, 1, 1, 1, 2]
    assert sorted(passed) == sorted(sent)
