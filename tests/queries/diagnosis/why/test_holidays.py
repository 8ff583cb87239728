"""`why`, for a time that holidays took away. The world begins on Monday 7 January 2030."""

import pytest

from tests.queries.diagnosis.helpers import why
from tests.support.world_clock import DAY, HOUR


@pytest.mark.parametrize(
    ("definition", "day", "words"),
    [
        ({"cron": "0 9 * * *"}, 14, "That day is Martin Luther King Jr. Day, a holiday of NYSE"),
        # New Year's Day makes the 8th the fifth business day, rather than the 7th.
        ({"calendar": {"business_day": 5, "hour": 9}}, 0, "change the count of that month's business days"),
    ],
)
def test_it_says_how_holidays_excluded_a_time(world, definition, day, words):
    world.put(**definition, holidays="NYSE")
    found = why(world, day * DAY + 9 * HOUR)
    assert found.outcome == "excluded"
    assert words in found.explanation
