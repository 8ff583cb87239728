"""The layout of a graph and the critical path, without a browser."""

import random
from itertools import combinations

import pytest

from dueline.messages.diagnoses import Span
from dueline.messages.instants import to_datetime
from dueline.queries.step_views import StepView, critical_path
from dueline.web.graph_layout import lay_out
from dueline.web.graphs import shortened


def laid_out(graph):
    return lay_out(graph, lambda members: (100, 40 + len(members)))


def tangle(size, seed):
    chance = random.Random(seed)
    return {
        f"s{n}": [f"s{m}" for m in chance.sample(range(n), min(n, chance.randrange(4)))] for n in range(size)
    }


@pytest.mark.parametrize("size", [1, 10, 24, 25, 200])
@pytest.mark.parametrize("seed", range(4))
def test_every_node_has_one_box_to_the_right_of_its_predecessors_and_no_boxes_overlap(size, seed):
    graph = tangle(size, seed)
    layout = laid_out(graph)
    box_of = {name: box for box in layout.boxes for name in box.members}
    assert sorted(name for box in layout.boxes for name in box.members) == sorted(graph)
    for name, before in graph.items():
        assert all(box_of[each] is box_of[name] or box_of[each].x < box_of[name].x for each in before)
    for one, other in combinations(layout.boxes, 2):
        assert one.x != other.x or one.y + one.height <= other.y or other.y + other.height <= one.y
    assert all(0 <= box.y <= layout.height - box.height for box in layout.boxes)


def test_a_long_line_shares_a_box_and_a_cycle_is_still_drawn():
    [box] = laid_out({f"s{n}": [f"s{n - 1}"] if n else [] for n in range(1_000)}).boxes
    assert box.is_sequence and box.members == [f"s{n}" for n in range(1_000)]
    assert len(laid_out({"a": ["b"], "b": ["a", "elsewhere"]}).edges) == 1


def test_a_long_name_keeps_both_its_ends():
    assert shortened("copy-the-table-of-all-orders-0057", 160) == "copy-the…rs-0057"


def step(name, after="", begin=None, end=None, now=100):
    if begin is None:
        return StepView(name, tuple(after), "succeeded")
    span = Span("run", to_datetime(begin), end and to_datetime(end), (end or now) - begin)
    return StepView(name, tuple(after), "succeeded", state="succeeded" if end else "running", spans=(span,))


def path_of(*steps):
    return "".join(critical_path({each.name: each for each in steps}))


def test_the_critical_path_goes_back_by_what_ended_last_and_through_steps_that_took_no_time():
    steps = (
        step("a", "", 0, 5),
        step("b", "", 0, 9),
        step("c", "ab"),
        step("d", "a", 5, 11),
        step("e", "c", 9, 20),
    )
    assert path_of(*steps) == "bce"


def test_the_critical_path_of_an_open_run_ends_in_the_step_with_most_behind_it():
    assert path_of(step("a", "", 0, 5), step("b", "a", 5), step("c", "a", 5), step("d", "c")) == "ac"
