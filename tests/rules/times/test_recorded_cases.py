"""Times that cronsim, Quartz and a Temporal server computed for the same schedules."""

import json
from pathlib import Path

import pytest

from tests.rules.times.helpers import instant, table_of, times_after

CASES = [json.loads(line) for line in Path(__file__).with_name("due-times.jsonl").read_text().splitlines()]
TIMES_PER_CASE = 8


@pytest.mark.parametrize("case", CASES, ids=[f"line-{number + 1}" for number in range(len(CASES))])
def test_agrees_with_the_oracle(case):
    table = table_of(**case["schedule"])
    expected = [instant(text) for text in case["times"]]

    assert times_after(table, 0, TIMES_PER_CASE) == expected
    assert [table.previous_before(time) for time in expected] == [None, *expected][:-1]
    assert [table.count_between(0, time) for time in expected] == list(range(1, len(expected) + 1))
