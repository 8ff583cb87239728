"""Holidays, business days and cycles, as literal dates that a wall calendar confirms."""

import subprocess
import sys
from datetime import date

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.definitions.english import spec_in_english
from dueline.messages.definition import Holidays
from dueline.messages.errors import Refusal
from dueline.rules.times import covered_years, holiday_on
from tests.rules.times.helpers import local_times, table_of


def days(after, count, **definition):
    return [time[:10] for time in local_times(f"{after}T00:00:00Z", count, **definition)]


@pytest.mark.parametrize(
    ("holidays", "after", "expected"),
    [
        ("DE", "2026-01-05", ["2026-01-05", "2026-01-06", "2026-01-07"]),
        ("DE-BY", "2026-01-05", ["2026-01-05", "2026-01-07", "2026-01-08"]),  # Epiphany
        ("US", "2026-04-02", ["2026-04-02", "2026-04-03", "2026-04-06"]),
        ("NYSE", "2026-04-02", ["2026-04-02", "2026-04-06", "2026-04-07"]),  # Good Friday
        (["NYSE", "LSE"], "2026-04-02", ["2026-04-02", "2026-04-07", "2026-04-08"]),  # and Easter Monday
        ("US", "2026-07-02", ["2026-07-02", "2026-07-06", "2026-07-07"]),  # Saturday the 4th, observed
        (["DE", date(2026, 12, 24)], "2026-12-23", ["2026-12-23", "2026-12-28", "2026-12-29"]),
    ],
)
def test_holidays_are_left_out(holidays, after, expected):
    assert days(after, 3, cron="0 9 * * Mon-Fri", holidays=holidays) == expected


def test_a_holiday_is_a_whole_local_day_for_every_kind_of_time():
    assert local_times(
        "2026-05-25T00:00:00+09:00",
        3,
        every="12h",
        at=["2026-05-26 23:59:59", "2026-05-27 00:00"],
        holidays="2026-05-26",
        timezone="Asia/Tokyo",
    ) == ["2026-05-25T09:00:00+09:00", "2026-05-25T21:00:00+09:00", "2026-05-27T00:00:00+09:00"]


def test_nothing_is_skipped_in_a_year_that_the_package_does_not_cover():
    first = covered_years("DE").start
    assert days(f"{first - 1}-01-01", 2, cron="0 9 25,27 12 *", holidays="DE") == [
        f"{first - 1}-12-25",
        f"{first - 1}-12-27",
    ]
    assert days(f"{first}-01-01", 1, cron="0 9 25,27 12 *", holidays="DE") == [f"{first}-12-27"]


@pytest.mark.parametrize(
    ("business_day", "holidays", "after", "expected"),
    [
        ("last", None, "2026-01-01", ["2026-01-30", "2026-02-27", "2026-03-31"]),
        ("Last", None, "2027-05-01", ["2027-05-31"]),
        (-1, "US", "2027-05-01", ["2027-05-28"]),  # the 31st is Memorial Day
        (1, "DE", "2026-01-01", ["2026-01-02", "2026-02-02"]),
        ("3rd", "DE", "2026-01-01", ["2026-01-06"]),
        (3, "DE-BY", "2026-01-01", ["2026-01-07"]),
        (-2, ["2026-12-31", "2026-12-30"], "2026-12-01", ["2026-12-28"]),
        ([1, "last"], None, "2026-02-01", ["2026-02-02", "2026-02-27", "2026-03-02"]),
        ("2-3", None, "2026-02-01", ["2026-02-03", "2026-02-04", "2026-03-03"]),
        (23, None, "2026-01-01", ["2026-07-31", "2026-12-31"]),
        ("last", "SA", "2026-07-01", ["2026-07-30"]),  # a Thursday
        ("*", "CN", "2025-01-24", ["2025-01-24", "2025-01-26", "2025-01-27"]),  # a working Sunday
        ("*", "AE", "2021-12-26", [*(f"2021-12-{day}" for day in range(26, 31)), "2022-01-03"]),
    ],
)
def test_business_days(business_day, holidays, after, expected):
    calendar = {"business_day": business_day, "hour": 9}
    assert days(after, len(expected), calendar=calendar, holidays=holidays) == expected


def test_skip_takes_business_days_and_does_not_change_their_count():
    assert days("2026-01-29", 2, cron="0 9 * * *", skip={"business_day": "last"}) == [
        "2026-01-29",
        "2026-01-31",
    ]
    assert days("2026-01-01", 1, calendar={"business_day": "last"}, skip="2026-01-30") == ["2026-02-27"]


def test_a_cycle_keeps_its_local_time_across_a_clock_change():
    calendar = {"every_days": 3, "from": date(2026, 3, 2), "hour": 2, "minute": 30}
    assert local_times("2026-01-01T00:00:00Z", 4, calendar=calendar, timezone="America/New_York") == [
        "2026-03-02T02:30:00-05:00",
        "2026-03-05T02:30:00-05:00",
        "2026-03-08T03:00:00-04:00",
        "2026-03-11T02:30:00-04:00",
    ]


def test_weeks_begin_on_the_weekday_of_the_anchor():
    fortnight = {"every_weeks": 2, "from": "2026-12-18"}
    assert days("2026-01-01", 3, calendar=fortnight) == ["2026-12-18", "2027-01-01", "2027-01-15"]
    assert days("2026-01-01", 3, calendar=fortnight | {"day_of_week": "Mon,Thu"}) == [
        "2026-12-21",
        "2026-12-24",
        "2027-01-04",
    ]
    assert days("2026-12-17", 2, cron="0 9 * * *", skip=fortnight) == ["2026-12-17", "2026-12-25"]


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("de_by", "DE-BY"),
        (" DE\u2013Bayern ", "DE-BY"),
        ("United States", "US"),
        ("us/new york", "US-NY"),
        ("nyse", "NYSE"),
        ("US-NY", "US-NY"),  # USNY is the Federal Reserve
        ("AR-E", "AR-E"),  # ARE is the Emirates
        ("Guinea-Bissau", "GW"),
    ],
)
def test_forms_of_codes(written, code):
    assert read_definition({"holidays": written}).times.holidays == Holidays((code,))


@pytest.mark.parametrize(
    ("definition", "problem"),
    [
        ({"holidays": "Germny"}, 'holidays: "Germny" is unknown; did you mean "DE"?'),
        ({"holidays": "DE-BAY"}, 'did you mean "DE-BY"?'),
        ({"holidays": "DE-QQ"}, "the subdivisions of DE are BB, BE"),
        ({"holidays": "NYSE-NY"}, "NYSE has no subdivisions"),
        ({"holidays": "__class__"}, "is unknown"),
        ({"holidays": ""}, "is unknown"),
        ({"holidays": True}, "expected a code"),
        ({"holidays": "2026-02-30"}, "is not a date on the calendar"),
        ({"holidays": ["AT", "BE", "CH", "DE", "DK", "ES", "FR", "IT", "NL"]}, "9 codes is over the limit"),
        ({"holidays": "DE", "cron": "0 9 25 12 *"}, "every due time is on a holiday"),
        ({"holidays": "DE", "at": "2026-12-25 09:00"}, "every due time is on a holiday"),
        ({"holidays": "DE", "cron": "0 9 31 2 *"}, "matches no date"),
        ({"holidays": "DE", "cron": "0 9 1 2 *", "skip": {"month": 2}}, "skip: leaves out every due time"),
        ({"calendar": {"business_day": 24}}, "calendar: matches no date"),
        ({"calendar": {"business_day": 1, "day_of_week": "Sun"}}, "calendar: matches no date"),
        ({"calendar": {"business_day": 0}}, "business_day: expected 1 to 31"),
        ({"calendar": {"business_day": "3-last"}}, "business_day: expected 1 to 31"),
        ({"calendar": {"every_days": 7, "from": "2026-01-05", "day_of_week": "Tue"}}, "matches no date"),
        ({"calendar": {"every_days": 2}}, "from: is required with every_days"),
        ({"calendar": {"every_days": 0, "from": "2026-01-05"}}, "every_days: expected a whole number"),
        ({"calendar": {"from": "2026-01-05"}}, "from: has no meaning"),
        ({"calendar": {"every_days": 2, "every_weeks": 2, "from": "2026-01-05"}}, "beside every_days"),
        ({"calendar": {"every_days": 2, "from": "2026-01-05 08:00"}}, "without a time of day"),
    ],
)
def test_refusals(definition, problem):
    with pytest.raises(Refusal) as refused:
        table_of(**definition)
    assert problem in str(refused.value)


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        (
            {"calendar": {"business_day": "last", "hour": 17}, "holidays": ["DE-BY", "2030-12-24"]},
            "At 17:00 on the last business day of the month; not on holidays of DE-BY or 24 December 2030",
        ),
        ({"calendar": {"business_day": "1-5,-2"}}, "on the 1st to 5th and 2nd to last business days"),
        ({"calendar": {"every_weeks": 2, "from": "2030-01-04"}}, "every 2 weeks from 4 January 2030"),
    ],
)
def test_in_english(definition, words):
    assert words in spec_in_english(read_definition(definition).times)


def test_a_holiday_has_its_english_name_in_any_locale(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "de")
    assert holiday_on(Holidays(("DE-BY",)), date(2026, 1, 6)) == "Epiphany, a holiday of DE-BY"
    assert holiday_on(Holidays(("DE",)), date(2026, 1, 6)) is None


def test_the_package_is_imported_only_when_needed_and_then_is_quiet():
    program = (
        "import sys; from dueline.definitions.definition_reader import read_definition as read\n"
        "from dueline.rules.times import check_times\n"
        "check_times(read({'calendar': {'business_day': 1}}).times); print('holidays' in sys.modules)\n"
        "check_times(read({'every': '1h', 'holidays': 'IN'}).times); print('holidays' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (["False", "True"], "")
