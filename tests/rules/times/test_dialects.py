import pytest

from dueline.messages.errors import Refusal
from tests.rules.times.helpers import local_times, table_of

NEW_YEAR = "2025-01-01T00:00:00Z"  # a Wednesday


def dates(count, after=NEW_YEAR, **definition):
    return [time[:10] for time in local_times(after, count, **definition)]


def problems_of(**definition):
    with pytest.raises(Refusal) as refused:
        table_of(**definition)
    return refused.value.problems


@pytest.mark.parametrize(
    ("dialect", "cron", "expected"),
    [
        ("cron", "30 0 1 * 1", "2025-01-01 2025-01-06 2025-01-13 2025-01-20 2025-01-27 2025-02-01"),
        ("cron", "0 0 */2 * 1", "2025-01-13 2025-01-27 2025-02-03"),
        ("cron", "0 0 31 2 Mon", "2025-02-03 2025-02-10"),
        ("cron", "0 0 * * 7", "2025-01-05 2025-01-12"),
        ("cron", "0 0 * * Fri-Sun", "2025-01-03 2025-01-04 2025-01-05 2025-01-10"),
        ("cron", "0 0 * * monday, THURS", "2025-01-02 2025-01-06"),
        ("cron", "0 0 LW * *", "2025-01-31 2025-02-28 2025-03-31 2025-04-30 2025-05-30"),
        ("cron", "0 0 * * 5L", "2025-01-31 2025-02-28 2025-03-28"),
        ("cron", "0 0 * * 5#2", "2025-01-10 2025-02-14"),
        ("cron", "0 0 * * Fri#5", "2025-01-31 2025-05-30"),
        ("cron", "0 0 0 ? * MON", "2025-01-06 2025-01-13"),
        ("eventbridge", "cron(0 8 1 * ? *)", "2025-01-01 2025-02-01 2025-03-01"),
        ("eventbridge", "0 8 ? * 2 *", "2025-01-06 2025-01-13"),
        ("eventbridge", "cron( 15 10 ? * 6L 2026-2199 )", "2026-01-30 2026-02-27"),
        ("eventbridge", "0 8 ? * 3#2 *", "2025-01-14 2025-02-11"),
        ("eventbridge", "0 8 1W * ? *", "2025-01-01 2025-02-03"),
        ("spring", "0 0 9 1-7 * MON", "2025-01-06 2025-02-03 2025-03-03"),
        ("spring", "0 0 9 ? * 1", "2025-01-06 2025-01-13"),
        ("spring", "0 0 9 * * */2", "2025-01-01 2025-01-03 2025-01-05 2025-01-06"),
        ("spring", "0 0 9 * * 7-1", "2025-01-05 2025-01-06 2025-01-12"),
        ("spring", "0 0 9 L-3 * *", "2025-01-28 2025-02-25"),
        ("spring", "0 0 9 ? * 5#2", "2025-01-10 2025-02-14"),
        ("cron", "0 0 15 * ?", "2025-01-15 2025-02-15"),
        ("cron", "0 0 0 29 2 * 2090-2100", "2092-02-29 2096-02-29"),
        ("cron", "@WEEKLY", "2025-01-05 2025-01-12"),
        ("temporal", "0 0 13 * 5", "2025-06-13 2026-02-13"),
        ("temporal", "0 0 1 1 * 2030", "2030-01-01"),
        ("temporal", "0 0 1 1 * */4", "2028-01-01 2032-01-01"),
        ("temporal", "0 0 * * 5#2", "2025-01-03 2025-01-10"),
        ("temporal", "@monthly # rent", "2025-02-01 2025-03-01"),
        ("quartz", "0 0 0 ? * 1", "2025-01-05 2025-01-12"),
        ("quartz", "0 0 0 ? * L", "2025-01-04 2025-01-11"),
        ("quartz", "0 0 0 ? * 6L", "2025-01-31 2025-02-28"),
        ("quartz", "0 0 0 ? * 6#3", "2025-01-17 2025-02-21"),
        ("quartz", "0 0 0 ? * SAT-MON", "2025-01-04 2025-01-05 2025-01-06 2025-01-11"),
        ("quartz", "0 0 0 L-3 * ?", "2025-01-28 2025-02-25"),
        ("quartz", "0 0 0 L-3W 6 ?", "2025-06-27 2026-06-26"),
        ("quartz", "0 0 0 15W * ?", "2025-01-15 2025-02-14 2025-03-14 2025-04-15 2025-05-15 2025-06-16"),
        ("quartz", "0 0 0 1W 2 ?", "2025-02-03"),
        ("quartz", "0 0 0 31W 8 ?", "2025-08-29"),
        ("quartz", "0 0 0 1 NOV-FEB ?", "2025-02-01 2025-11-01 2025-12-01 2026-01-01"),
        ("quartz", "0 0 0 1 1 ? */4", "2026-01-01 2030-01-01"),
        ("quartz", "@weekly", "2025-01-05"),
    ],
)
def test_days(dialect, cron, expected):
    assert dates(len(expected.split()), cron=cron, dialect=dialect) == expected.split()


def test_the_last_day_follows_the_month():
    expected = ["2015-10-31", "2015-11-30", "2015-12-31", "2016-01-31", "2016-02-29"]
    assert dates(5, after="2015-10-01T00:00:00Z", cron="0 0 L * *") == expected


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ({"cron": "5 6 7 * * *"}, "2025-01-01T07:06:05+00:00"),
        ({"cron": "5 6 7 * * *", "dialect": "temporal"}, "2025-01-07T06:05:00+00:00"),
        ({"cron": "5 6 7 * * * *", "dialect": "temporal"}, "2025-01-01T07:06:05+00:00"),
        ({"cron": "0 12 * * ? *", "dialect": "eventbridge"}, "2025-01-01T12:00:00+00:00"),
        ({"cron": "0/30 20-2 ? * MON-FRI *", "dialect": "eventbridge"}, "2025-01-01T00:30:00+00:00"),
        ({"cron": "@every 14h/3h"}, "2025-01-01T13:00:00+00:00"),
        ({"cron": "CRON_TZ=Asia/Tokyo 0 10 * * *"}, "2025-01-01T10:00:00+09:00"),
        ({"cron": "TZ=Asia/Kolkata @daily"}, "2025-01-02T00:00:00+05:30"),
        ({"calendar": {"day_of_month": 13, "day_of_week": "Friday"}}, "2025-06-13T00:00:00+00:00"),
        ({"calendar": {"day_of_month": "L", "hour": [9, 17]}}, "2025-01-31T09:00:00+00:00"),
        ({"every": "1h", "skip": {"hour": "22-6"}}, "2025-01-01T07:00:00+00:00"),
    ],
)
def test_first_time(definition, expected):
    assert local_times(NEW_YEAR, 1, **definition) == [expected]


@pytest.mark.parametrize(
    ("definition", "problem"),
    [
        ({"cron": "0 0 31 2 *"}, 'cron: "0 0 31 2 *" matches no date, so it would never fire'),
        ({"cron": "0 0 0 29 2 * 2100"}, "never fire"),
        ({"calendar": {"month": "Apr", "day_of_month": 31}}, "calendar: matches no date"),
        ({"cron": "0 9 * * Sat", "skip": {"day_of_week": "Sat,Sun"}}, "skip: leaves out every due time"),
        ({"every": "2s", "skip": {"second": "*/2"}}, "skip: leaves out every due time"),
        ({"every": "7d", "skip": {"day_of_week": "Thu"}}, "skip: leaves out every due time"),
        ({"at": "2030-12-25 08:00", "skip": "2030-12-25"}, "skip: leaves out every due time"),
        ({"cron": "61 * * * *"}, 'cron: "61 * * * *": minute: expected 0 to 59, got "61"'),
        ({"cron": "* * * *"}, "expected 5 fields"),
        ({"cron": ""}, "got 0"),
        ({"cron": "*/0 * * * *"}, "minute: expected a step of at least 1"),
        ({"cron": "0 22-2 * * *"}, 'hour: the range "22-2" runs backwards'),
        ({"cron": "0 0 * * Fun"}, 'day_of_week: expected 0 to 7 or SUN to SAT, got "FUN"'),
        ({"cron": "0 0 * * 5#6"}, 'day_of_week: expected 1 to 5, got "6"'),
        ({"cron": "0 0 0 * * * 2101"}, "year: expected 1970 to 2100"),
        ({"cron": "0 0 12 ? * 2"}, 'dialect = "quartz"'),
        ({"cron": "0 0 15W * *"}, 'dialect = "quartz"'),
        ({"cron": "0 0 L * *", "dialect": "temporal"}, "not part of this dialect"),
        ({"cron": "0 0 0 1 * MON", "dialect": "quartz"}, 'must be "?"'),
        ({"cron": "0 0 0 ? * ?", "dialect": "quartz"}, 'must be "?"'),
        ({"cron": "0 0 0 ? * 0", "dialect": "quartz"}, "expected 1 to 7"),
        ({"cron": "0 0 * * ?", "dialect": "quartz"}, "expected 6 or 7 fields"),
        ({"calendar": {"day_of_week": 2}, "dialect": "quartz"}, "name the days"),
        ({"cron": "cron(0 12 * * ? *)"}, 'set dialect = "eventbridge"'),
        ({"cron": "0 18 ? * MON-FRI *"}, 'set dialect = "eventbridge"'),
        ({"cron": "0 12 * * ? *", "dialect": "quartz"}, 'set dialect = "eventbridge"'),
        ({"cron": "0 12 * * * *", "dialect": "eventbridge"}, 'must be "?"'),
        ({"cron": "0 12 * * ?", "dialect": "eventbridge"}, "expected 6 fields (minute,"),
        ({"cron": "0 12 * * ? 2150", "dialect": "eventbridge"}, "never fire"),
        ({"calendar": {"day_of_week": 2}, "dialect": "eventbridge"}, "name the days"),
        ({"cron": "rate(5 minutes)", "dialect": "eventbridge"}, 'write every = "5m"'),
        ({"cron": "at(2030-01-31T08:00:00)"}, 'write at = "2030-01-31T08:00:00"'),
        ({"cron": "0 9 * * MON", "dialect": "spring"}, "expected 6 fields (second,"),
        ({"cron": "0 ? 9 * * MON", "dialect": "spring"}, "minute: expected"),
        ({"cron": "H 2 * * *"}, "Jenkins"),
        ({"cron": "H(0-29)/10 * * * *"}, "Jenkins"),
        ({"cron": "0 9 * * * Europe/Berlin"}, 'move that to timezone = "Europe/Berlin"'),
        ({"cron": "@daily UTC"}, 'move that to timezone = "UTC"'),
        ({"cron": "0 9 * * * PST"}, "ends with a zone"),
        ({"cron": "0 9 * * * +02:00"}, "ends with a zone"),
        ({"cron": "0 9 * * * Japan"}, 'move that to timezone = "Japan"'),
        ({"cron": "0 0 9 * * * TZ=Asia/Tokyo"}, 'move that to timezone = "Asia/Tokyo"'),
        ({"cron": "0 9 * * * America/New York"}, 'move that to timezone = "America/New_York"'),
        ({"cron": "quarterly"}, 'is a word of systemd; write "0 0 1 */3 *"'),
        ({"cron": "Mon..Fri *-*-* 02:30:00"}, "systemd"),
        ({"cron": "weekly"}, '"0 0 * * Mon" as in systemd'),
        ({"cron": "FREQ=DAILY;BYHOUR=9"}, "iCalendar"),
        ({"cron": "@dayly"}, 'did you mean "@daily"?'),
        ({"cron": "@daily backup.sh"}, "expected nothing after @daily"),
        ({"cron": "@reboot"}, "is not a time"),
        ({"cron": "@every 500ms"}, "at least 1 second"),
        ({"cron": [f"@every {n}s" for n in range(1, 10)]}, "9 intervals is over the limit of 8"),
        ({"every": "1m", "skip": {"hour": 24}}, 'skip: hour: expected 0 to 23, got "24"'),
    ],
)
def test_refusal(definition, problem):
    [found] = problems_of(**definition)
    assert problem in found


@pytest.mark.parametrize(
    ("dialect", "cron", "in_autumn"), [("eventbridge", "30 {} * * ? *", 1), ("spring", "0 30 {} * * *", 2)]
)
def test_a_skipped_time_is_not_made_up_and_only_spring_repeats_one(dialect, cron, in_autumn):
    keys = {"dialect": dialect, "timezone": "America/New_York"}
    assert dates(2, "2026-03-07T00:00:00Z", cron=cron.format(2), **keys) == ["2026-03-07", "2026-03-09"]
    assert dates(3, "2026-11-01T00:00:00Z", cron=cron.format(1), **keys).count("2026-11-01") == in_autumn


def test_all_bad_fields_are_reported_at_once():
    problems = problems_of(cron=["60 24 * * *", "0 0 * * *"], calendar={"month": 13}, skip={"year": 1})
    assert [problem.split(": expected")[0] for problem in problems] == [
        'cron: "60 24 * * *": minute',
        'cron: "60 24 * * *": hour',
        "calendar: month",
        "skip: year",
    ]


def test_a_spec_too_intricate_to_search_quickly_is_refused():
    crons = [f"{day} 0 {day} * *" for day in range(1, 32)]
    crons += [f"{month} 1 * {month} *" for month in range(1, 13)]
    crons += [f"{weekday} 2 * * {weekday}" for weekday in range(7)]
    [problem] = problems_of(cron=crons)
    assert "too many kinds of day" in problem


@pytest.mark.parametrize(
    "definition",
    [{}, {"at": "2001-01-01"}, {"cron": "0 0 0 1 1 * 1999"}, {"every": "1h", "end": "2020-01-01"}],
)
def test_times_that_are_absent_or_merely_over_are_accepted(definition):
    assert local_times(NEW_YEAR, 1, **definition) == []


def test_hundreds_of_skipped_windows_on_single_dates_are_searchable():
    windows = [
        {"year": 2025, "month": 1 + n % 12, "day_of_month": 1 + n // 12, "hour": n % 5} for n in range(300)
    ]
    assert local_times("2024-12-31T23:30:00Z", 1, every="1h", skip=windows) == ["2025-01-01T01:00:00+00:00"]
