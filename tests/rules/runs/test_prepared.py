"""A transition that is made ahead of its instant equals the one that would be made on the spot."""

import itertools

import pytest
from msgspec.structs import replace

from dueline.actors.invoker import shard
from dueline.rules.runs.effects import Prefetched, Wake
from dueline.rules.runs.prepared import prepare, use_prepared
from dueline.rules.runs.transition import transition


@pytest.fixture
def due_at_60(world, monkeypatch):
    """Gives a function of a definition, which returns its schedule, due time and context at that instant."""

    def take(**definition):
        seen = []
        monkeypatch.setattr(shard, "use_prepared", lambda _, *given: seen.append(given))
        world.put(**{"every": 60, **definition})
        world.advance_to(61.5)
        [(schedule, [due], context)] = seen[:1]
        return schedule, due, context

    return take


@pytest.mark.parametrize(
    "definition",
    [
        {},
        {"catchup": "each"},
        {"catchup": "latest"},
        {"catchup_window": 10, "overlap": "allow_all"},
        {"protocol": "send", "encoding": "json", "input": {"a": 1}},
        {"remaining_actions": 2, "timeout": 5, "sla": {"expected_end_time": "+1m"}},
    ],
)
def test_it_is_the_same_however_late_it_is_used_or_else_is_not_used(due_at_60, definition):
    schedule, due, context = due_at_60(**definition)
    used = []
    for seconds in (-1, 0, 0.3, 1, 4.9, 5.1, 11, 61):
        later = replace(context, now=due.time + seconds)
        if result := use_prepared(prepare(schedule, due, context), schedule, [due], later):
            assert result == transition(schedule, [due], Prefetched(), later)
            used.append(seconds)
    assert used == [0, 0.3, 1, 4.9]


def test_it_is_not_used_after_a_change_or_beside_another_input(due_at_60):
    schedule, due, context = due_at_60()
    prepared = prepare(schedule, due, context)
    assert use_prepared(prepared, replace(schedule), [due], context) is None
    for inputs in itertools.permutations([due, Wake(due.key)]):
        assert use_prepared(prepared, schedule, list(inputs), context) is None
    assert use_prepared(prepared, schedule, [due], context)


def test_a_window_that_is_put_at_the_last_moment_still_holds_the_start(world):
    world.put(every=60)
    world.advance_to(59)
    world.command("put_window", None, window="freeze", definition={"duration": 10})
    world.advance_to(65)
    assert world.starts() == []
