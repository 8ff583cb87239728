"""Actions that many tests share."""

from dueline.definitions.definition_reader import read_definition
from dueline.rules.runs.generation import next_due_time
from tests.support.world import World
from tests.support.world_clock import ORIGIN
from tests.support.world_records import Record


def first_start(world: World, **definition) -> Record:
    """Puts a schedule that is due every minute, and advances to its first start."""
    world.put(**{"every": 60, **definition})
    world.advance_to(60)
    return world.last_start()


def first_actual_time(**definition) -> float:
    """Where jitter puts the first start of "job", which no query tells beforehand."""
    return next_due_time("default/job", read_definition(definition), int(ORIGIN)) - ORIGIN


def work_off(world: World) -> list[Record]:
    """Completes starts until none comes, and returns them."""
    done = []
    while starts := world.take_starts():
        world.report([{"type": "completed", "run_id": s.run_id, "status": "succeeded"} for s in starts])
        done += starts
    return done


def nominal_times(records: list[Record]) -> list[float]:
    return [record.nominal_time for record in records]


def controls_sent(world: World) -> list[tuple[str, str]]:
    return [(control.type, control.run_id) for control in world.controls()]


def assert_each_time_has_one_outcome(runs: list[Record], first: int, last: int, every: int) -> None:
    expected = first
    for run in runs:
        assert run.nominal_time == expected
        expected = (run.last_nominal_time or run.nominal_time) + every
        assert run.count == (expected - run.nominal_time) // every
    assert expected == last + every
