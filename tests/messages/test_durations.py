import random

import pytest

from dueline.messages.durations import parse_duration
from dueline.messages.errors import Refusal


@pytest.mark.parametrize(
    ("seconds", "forms"),
    [
        (90, [90, 90.0, "90", "90s", " 90 S ", "1m30s", "1.5m", "90\u00a0seconds", "PT1M30S", "00:01:30"]),
        (5_400, ["1h30m", "1H30M", "1h 30m", "1.5 hours", "1,5 h", "1 hour and 30 minutes", "1 hr, 30 mins"]),
        (900, ["PT15M", "pt15m", "15M", "15 min."]),
        (3_960, ["1.1h"]),
        (93_600, ["1d2h", "P1DT2H", "1 day, 2:00:00", "26:00:00"]),
        (1_209_600, ["2w", "P2W", "14 days"]),
        (0.25, [0.25, "250ms", ".25s"]),
        (0, [0, "0", "0s"]),
    ],
)
def test_written_forms(seconds, forms):
    assert [parse_duration(form) for form in forms] == [seconds] * len(forms)


@pytest.mark.parametrize(
    ("cause", "values"),
    [
        ("hours or minutes", ["1:30"]),
        ("minutes or months", ["1M", "6 M"]),
        ("no fixed length", ["1 month", "2y", "P1M", "P1Y2D"]),
        ("limit of 100 years", [10**400, float("inf"), "99999d"]),
        ("expected a duration", ["", "P", "PT", "h", "1h30", "1,500s", "-5s", "1e3", "5 parsecs", "\u0663s"]),
        ("expected a duration", [-1, True, None, float("nan"), [], {}, b"5s", "1s" * 100]),
    ],
)
def test_refusals(cause, values):
    for value in values:
        with pytest.raises(Refusal, match=cause):
            parse_duration(value)


def test_random_text_is_a_duration_or_refused():
    rng = random.Random(1)
    pieces = [*"0159.,: -smhdwPT", "ms", "and", "hours", "9" * 40, "\ud800", "\u00b2"]
    accepted = 0
    for _ in range(20_000):
        try:
            seconds = parse_duration("".join(rng.choices(pieces, k=rng.randint(0, 6))))
        except Refusal:
            continue
        assert isinstance(seconds, float) and 0 <= seconds < 4e9
        accepted += 1
    assert accepted > 100
