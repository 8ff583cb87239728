"""Seeded comparisons with a reading of the manual that asks about every day in turn."""

import random
from datetime import date, datetime, time, timedelta

import holidays
import pytest

from dueline.messages.errors import Refusal
from dueline.messages.zones import load_zone
from tests.rules.times.helpers import table_of, times_after

CODES = ["DE-BY", "US", "NYSE", "SA", "AE", "CN", "JP", "IL"]
ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Pacific/Kiritimati"]
SPAN_DAYS = 500


class Oracle:
    def __init__(self, entries):
        codes = [entry.partition("-") for entry in entries if isinstance(entry, str)]
        self.calendars = [getattr(holidays, country)(subdiv=part or None) for country, _, part in codes]
        self.entries = entries

    def is_holiday(self, day):
        return day in self.entries or any(day in calendar for calendar in self.calendars)

    def is_business_day(self, day):
        is_worked = [calendar.is_working_day(day) for calendar in self.calendars] or [day.weekday() < 5]
        return all(is_worked) and not self.is_holiday(day)

    def matches(self, table, day, *, is_skip):
        if "day_of_week" in table and day.isoweekday() not in table["day_of_week"]:
            return False
        if "from" in table:
            passed = (day - table["from"]).days
            if passed < 0 or passed % table.get("every_days", 1) or passed // 7 % table.get("every_weeks", 1):
                return False
            whole_weeks = is_skip or "day_of_week" in table or "business_day" in table
            if "every_weeks" in table and passed % 7 and not whole_weeks:
                return False
        if "business_day" not in table:
            return True
        month = [day.replace(day=1) + timedelta(n) for n in range(31)]
        worked = [other for other in month if other.month == day.month and self.is_business_day(other)]
        places = {worked.index(day) + 1, worked.index(day) - len(worked)} if day in worked else set()
        return bool(places & set(table["business_day"]))


def random_table(rng, first):
    table = {}
    if rng.random() < 0.5:
        table["business_day"] = rng.sample([*range(-23, 0), *range(1, 24), 1, -1], rng.randint(1, 4))
    if not table or rng.random() < 0.3:
        table[rng.choice(["every_days", "every_weeks"])] = rng.randint(1, 9)
        table["from"] = first + timedelta(rng.randint(-900, 100))
    if rng.random() < 0.3:
        table["day_of_week"] = rng.sample(range(1, 8), 3)
    return table


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_asking_about_every_day(seed):
    rng = random.Random(seed)
    first = date(rng.choice([2012, 2021, 2026, 2098]), 1, 1) + timedelta(rng.randint(0, 200))
    span = [first + timedelta(n) for n in range(SPAN_DAYS)]
    entries = [*rng.sample(CODES, rng.choice([0, 1, 1, 2])), *rng.sample(span, rng.choice([0, 30]))]
    tables = [random_table(rng, first) | {"hour": rng.randint(4, 22)} for _ in range(rng.randint(1, 3))]
    skips = [random_table(rng, first) for _ in range(rng.randint(0, 1))]
    zone, oracle = load_zone(rng.choice(ZONES)), Oracle(entries)
    expected = sorted(
        {
            int(datetime.combine(day, time(table["hour"]), zone).timestamp())
            for day in span
            if not oracle.is_holiday(day) and not any(oracle.matches(s, day, is_skip=True) for s in skips)
            for table in tables
            if oracle.matches(table, day, is_skip=False)
        }
    )

    try:
        found = table_of(
            calendar=tables, skip=skips, holidays=entries, timezone=zone.key, start=span[0], end=span[-1]
        )
    except Refusal as refusal:
        assert "would never fire" in str(refusal)
        assert expected == []
        return
    assert times_after(found, 0, len(expected) + 1) == expected
    assert [found.previous_before(due) for due in expected] == [None, *expected][:-1]
    assert found.count_between(0, 2**32) == len(expected)
