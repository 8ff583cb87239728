import pytest

from dueline.messages.amounts import duration_in_words, format_duration, written_duration
from dueline.messages.durations import parse_duration


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (-3, "0 s"),
        (0.24, "240 ms"),
        (0.9996, "1 s"),
        (59.9, "59.9 s"),
        (59.96, "1 min"),
        (3_930, "1 h 5 min"),
        (86_460, "1 d"),
    ],
)
def test_a_duration_for_people_has_its_two_largest_units(seconds, shown):
    assert format_duration(seconds) == shown


@pytest.mark.parametrize(("seconds", "written"), [(0, "0s"), (0.25, "0.25s"), (86_461, "1d1m1s")])
def test_a_written_duration_reads_back_exactly(seconds, written):
    assert written_duration(seconds) == written
    assert parse_duration(written) == seconds


def test_a_duration_in_words_leaves_nothing_out():
    assert duration_in_words(86_402) == "1 day 2 seconds"
