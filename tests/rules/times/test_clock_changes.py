import pytest

from tests.rules.times.helpers import instant, local_times, table_of, times_after

NEW_YORK = {"timezone": "America/New_York"}
SPRING = "2026-03-08T00:00:00-05:00"  # 02:00 becomes 03:00
AUTUMN = "2026-11-01T00:00:00-04:00"  # 02:00 becomes 01:00

# fmt: off
CASES = {
    "a skipped fixed time fires at the jump": (
        {"cron": "30 2 * * *", **NEW_YORK}, SPRING,
        ["2026-03-08T03:00:00-04:00", "2026-03-09T02:30:00-04:00"]),
    "several skipped times and the jump itself fire once": (
        {"cron": "0,30 2,3 * * *", **NEW_YORK}, SPRING,
        ["2026-03-08T03:00:00-04:00", "2026-03-08T03:30:00-04:00", "2026-03-09T02:00:00-04:00"]),
    "a fixed time with seconds fires at the jump": (
        {"cron": "15 30 2 * * *", **NEW_YORK}, SPRING,
        ["2026-03-08T03:00:00-04:00", "2026-03-09T02:30:15-04:00"]),
    "a starred hour follows the clock": (
        {"cron": "30 * * * *", **NEW_YORK}, SPRING,
        ["2026-03-08T00:30:00-05:00", "2026-03-08T01:30:00-05:00", "2026-03-08T03:30:00-04:00"]),
    "a starred minute loses the skipped hour": (
        {"cron": "*/30 2 * * *", **NEW_YORK}, SPRING,
        ["2026-03-09T02:00:00-04:00"]),
    "temporal drops a skipped time": (
        {"cron": "30 2 * * *", "dialect": "temporal", **NEW_YORK}, SPRING,
        ["2026-03-09T02:30:00-04:00"]),
    "quartz fires at the jump": (
        {"cron": "0 30 2 * * ?", "dialect": "quartz", **NEW_YORK}, SPRING,
        ["2026-03-08T03:00:00-04:00"]),
    "a calendar fires at the jump under cron": (
        {"calendar": {"hour": 2, "minute": 30}, **NEW_YORK}, SPRING,
        ["2026-03-08T03:00:00-04:00"]),
    "a calendar drops a skipped time under temporal": (
        {"calendar": {"hour": 2, "minute": 30}, "dialect": "temporal", **NEW_YORK}, SPRING,
        ["2026-03-09T02:30:00-04:00"]),
    "a skipped time on a day that does not match stays quiet": (
        {"cron": "30 2 * * Mon", **NEW_YORK}, SPRING,
        ["2026-03-09T02:30:00-04:00"]),
    "skip covers a time that the jump would move": (
        {"cron": "30 2,4 * * *", "skip": {"hour": 2}, **NEW_YORK}, SPRING,
        ["2026-03-08T04:30:00-04:00"]),
    "skip covers the jump": (
        {"cron": "30 2 * * *", "skip": {"hour": 3}, **NEW_YORK}, SPRING,
        ["2026-03-09T02:30:00-04:00"]),
    "a skipped at fires at the jump": (
        {"at": "2026-03-08 02:30", **NEW_YORK}, SPRING,
        ["2026-03-08T03:00:00-04:00"]),
    "a repeated fixed time fires the first time": (
        {"cron": "30 1 * * *", **NEW_YORK}, AUTUMN,
        ["2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00"]),
    "a search from inside the repeat does not fire it again": (
        {"cron": "30 1 * * *", **NEW_YORK}, "2026-11-01T01:10:00-05:00",
        ["2026-11-02T01:30:00-05:00"]),
    "a starred minute fires both times": (
        {"cron": "*/30 1 * * *", **NEW_YORK}, AUTUMN,
        ["2026-11-01T01:00:00-04:00", "2026-11-01T01:30:00-04:00",
         "2026-11-01T01:00:00-05:00", "2026-11-01T01:30:00-05:00"]),
    "@hourly fires both times": (
        {"cron": "@hourly", **NEW_YORK}, AUTUMN,
        ["2026-11-01T01:00:00-04:00", "2026-11-01T01:00:00-05:00"]),
    "temporal fires a repeated time twice": (
        {"cron": "30 1 * * *", "dialect": "temporal", **NEW_YORK}, AUTUMN,
        ["2026-11-01T01:30:00-04:00", "2026-11-01T01:30:00-05:00"]),
    "a repeated at is the first": (
        {"at": "2026-11-01T01:30:00", **NEW_YORK}, AUTUMN,
        ["2026-11-01T01:30:00-04:00"]),
    "skip covers both passes of a repeated hour": (
        {"every": "1h", "skip": {"hour": 1}, **NEW_YORK}, AUTUMN,
        ["2026-11-01T02:00:00-05:00"]),
    "every ignores the local clock": (
        {"every": "1d", "offset": "12h", **NEW_YORK}, "2026-10-31T00:00:00Z",
        ["2026-10-31T08:00:00-04:00", "2026-11-01T07:00:00-05:00"]),
    "a half-hour jump": (
        {"cron": "15 2 * * *", "timezone": "Australia/Lord_Howe"}, "2025-10-05T00:00:00+10:30",
        ["2025-10-05T02:30:00+11:00", "2025-10-06T02:15:00+11:00"]),
    "a half-hour repeat": (
        {"cron": "45 * * * *", "timezone": "Australia/Lord_Howe"}, "2025-04-06T01:00:00+11:00",
        ["2025-04-06T01:45:00+11:00", "2025-04-06T01:45:00+10:30", "2025-04-06T02:45:00+10:30"]),
    "a day without a midnight": (
        {"cron": "@daily", "timezone": "America/Havana"}, "2025-03-08T12:00:00-05:00",
        ["2025-03-09T01:00:00-04:00", "2025-03-10T00:00:00-04:00"]),
    "a repeat of the day's last hour": (
        {"cron": "30 23 * * *", "timezone": "America/Santiago"}, "2025-04-05T12:00:00-03:00",
        ["2025-04-05T23:30:00-03:00", "2025-04-06T23:30:00-04:00"]),
    "a whole day that never was": (
        {"cron": "0 12 * * Fri", "timezone": "Pacific/Apia"}, "2011-12-29T00:00:00-10:00",
        ["2011-12-31T00:00:00+14:00", "2012-01-06T12:00:00+14:00"]),
}
# fmt: on


@pytest.mark.parametrize(("definition", "after", "expected"), CASES.values(), ids=CASES)
def test_clock_change(definition, after, expected):
    assert local_times(after, len(expected), **definition) == expected


def test_berlin_runs_once_in_the_repeated_hour():
    table = table_of(cron="0 2 * * *", timezone="Europe/Berlin")
    assert times_after(table, instant("2023-10-28T12:00:00Z"), 2) == [
        instant("2023-10-29T00:00:00Z"),
        instant("2023-10-30T01:00:00Z"),
    ]


def test_an_hourly_schedule_keeps_the_repeated_hour():
    table = table_of(cron="0 * * * *", timezone="America/Los_Angeles")
    assert table.next_after(instant("2026-11-01T08:00:00Z")) == instant("2026-11-01T09:00:00Z")


@pytest.mark.parametrize(
    ("dialect", "expected"), [("cron", "2013-03-10T07:00:00Z"), ("temporal", "2013-03-11T06:00:00Z")]
)
def test_the_dialect_decides_whether_a_skipped_time_fires(dialect, expected):
    table = table_of(cron="0 2 * * *", dialect=dialect, **NEW_YORK)
    assert table.next_after(instant("2013-03-10T00:00:00Z")) == instant(expected)
