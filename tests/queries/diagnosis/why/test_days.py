"""`why`, asked about a whole day. The world begins on Monday 7 January 2030."""

import pytest

from tests.queries.diagnosis.helpers import why
from tests.support.world_clock import DAY, HOUR, at


@pytest.mark.parametrize(
    ("definition", "outcome", "words"),
    [
        ({"holidays": "NYSE"}, "excluded", "Martin Luther King"),
        ({"skip": ["2030-01-21"]}, "excluded", "`skip` excludes it"),
        ({"end": at(DAY)}, "after_end", "after its `end`"),
    ],
)
def test_a_day_that_was_left_out_says_why(world, definition, outcome, words):
    world.put(cron="0 9 * * *", **definition)
    found = why(world, "2030-01-21")
    assert found.outcome == outcome
    assert words in found.explanation
    assert "2030-01-21 09:00:00" in found.explanation


def test_a_weekday_is_the_latest_such_day(world):
    world.put(cron="0 9 * * *")
    world.advance(HOUR)
    for written, meant in {
        "Monday": "2030-01-07 09:00",
        "last monday": "2029-12-31 09:00",
        "sun": "2030-01-06 09:00",
        "last Fri 11:30pm": "2030-01-04 23:30",
        "Tue 2030-01-15 09:00": "2030-01-15 09:00",
        "Jan 15 2030": "2030-01-15 09:00",
    }.items():
        assert why(world, written).time == why(world, meant).time, written
