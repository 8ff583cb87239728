"""The forms of `sla`, and how a wrong one is refused."""

from datetime import time

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.messages.definition import Deadline
from dueline.messages.errors import Refusal
from tests.rules.sla.helpers import sla


@pytest.mark.parametrize(
    ("written", "seconds", "unit_seconds", "days"),
    [
        ("08:00", 28_800, 60, 0),
        ("8:00", 28_800, 60, 0),
        (" 08:00 ", 28_800, 60, 0),
        ("00:00", 0, 60, 0),
        ("23:59:59", 86_399, 1, 0),
        (time(8, 0, 30), 28_830, 1, 0),
        ("8am", 28_800, 60, 0),
        ("8:30 PM", 73_800, 60, 0),
        ("12am", 0, 60, 0),
        ("12pm", 43_200, 60, 0),
        ("08:00+1d", 28_800, 60, 1),
        ("08:00 + 2 days", 28_800, 60, 2),
        ("+15m", 900, 0, 0),
        ("+1h30m", 5_400, 0, 0),
        ("+PT15M", 900, 0, 0),
        ("+1.5s", 1.5, 0, 0),
    ],
)
def test_forms(written, seconds, unit_seconds, days):
    assert read_definition({"sla": sla(end=written)}).sla.run.end == Deadline(seconds, unit_seconds, days)


@pytest.mark.parametrize(
    "written",
    ["", "8", "15m", "24:00", "08:60", "08:00:60", "13pm", "08:00Z", "08:00+02:00", "08:00+367d", "-5m", "+",
     "+0s", "+367d", "+soon", 900, True, ["08:00"]],
)  # fmt: skip
def test_a_wrong_deadline_is_refused_by_its_key(written):
    with pytest.raises(Refusal, match=r"^sla\W+expected_start_time: "):
        read_definition({"sla": sla(written)})


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ({"sla": {}}, "expected expected_start_time, expected_end_time or steps"),
        ({"sla": "08:00"}, "table"),
        ({"sla": {"expected_end": "08:00"}}, 'did you mean "expected_end_time"'),
        ({"sla": sla("+2h", "+1h")}, "is before expected_start_time"),
        ({"sla": sla(load={})}, "load: expected expected_start_time or expected_end_time"),
        ({"sla": sla(load={"expected_end_time": "late"})}, "load.*expected_end_time"),
        ({"sla": sla(load={"steps": {}})}, "load.*steps"),
        ({"sla": {"steps": {"": {"expected_end_time": "+1m"}}}}, "step"),
        ({"sla": sla("+1m"), "protocol": "send"}, 'sla: .*protocol = "send"'),
        ({"protocol": "watch", "retry": {"tries": 2}}, 'retry: .*protocol = "watch"'),
    ],
)
def test_a_wrong_table_is_refused(definition, words):
    with pytest.raises(Refusal, match=words):
        read_definition(definition)


def test_describe_gives_it_back_and_the_same_again_changes_nothing(world):
    written = {"expected_start_time": "8am", "steps": {"load": {"expected_end_time": "+1h"}}}
    token = world.put(every="1d", sla=written)

    assert world.describe().definition["sla"] == written
    assert world.put(every="1d", sla={**written, "expected_start_time": "08:00"}) == token
