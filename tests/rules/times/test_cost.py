"""No definition makes its due times costly, or other definitions' either. Cost is counted in calls."""

import gc
import random
import sys
import tracemalloc
from datetime import date, timedelta

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.messages.errors import Refusal
from dueline.messages.zones import load_zone
from dueline.rules.runs.generation import generate
from dueline.rules.times import check_times, timetable
from dueline.rules.times.caches import SizedCache
from dueline.rules.times.day_kinds import NearbyDays, nearby_days
from dueline.rules.times.recurrence import KeptRecurrence, parse_recurrence
from dueline.rules.times.searches import DaySearch
from dueline.store.records import pack, unpack_definition
from tests.rules.times.helpers import instant

NOW = instant("2027-06-15T12:00:00Z")
DAY = 86_400


def calls_of(work):
    """Counts the calls of functions, those of C included."""
    count = 0

    def note(_frame, event, _argument):
        nonlocal count
        count += event in ("call", "c_call")

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


def a_kind_for_each_date(number):
    minute = {"hour": 3 + number // 60, "minute": number % 60}
    by_day = [{**minute, "second": day, "day_of_month": day} for day in range(1, 32)]
    return by_day + [{**minute, "second": 40 + month, "month": month} for month in range(1, 13)]


def many_kinds_from_few_tables(number):
    minute = {"hour": 4 + number // 60, "minute": number % 60}
    dates = [{"day_of_month": [day for day in range(1, 32) if day >> bit & 1]} for bit in range(5)]
    dates += [{"month": [month for month in range(1, 13) if month >> bit & 1]} for bit in range(4)]
    return [{**minute, "second": second, **each} for second, each in enumerate(dates)]


def a_thousand_dates(number):
    return [date(2030, 1, 1) + timedelta(1_000 * number + days) for days in range(1_000)]


def fire(definitions, time, gap=1):
    for definition in definitions:
        due = generate("default/job", 1, definition, time - gap, time)
        assert [start.nominal_time for start in due.starts] == [time]


def reread(definitions):
    """Copies them as the generator does for a schedule that is not due again within seconds."""
    return [unpack_definition(pack(definition)) for definition in definitions]


@pytest.fixture(scope="module")
def ordinary_calls():
    definitions = [read_definition({"every": "1s", "skip": {"hour": 2}})]
    fire(definitions, NOW)
    return calls_of(lambda: fire(definitions, NOW + 1))


@pytest.mark.parametrize("skips", [a_kind_for_each_date, many_kinds_from_few_tables])
def test_fifty_schedules_with_hundreds_of_kinds_of_day_cost_what_ordinary_ones_do(skips, ordinary_calls):
    definitions = [read_definition({"every": "1s", "skip": skips(number)}) for number in range(50)]
    first = calls_of(lambda: fire(definitions, NOW))
    assert calls_of(lambda: fire(definitions, NOW + 1)) < 50 * ordinary_calls * 1.5
    assert first < 50 * ordinary_calls * 100
    midnight = NOW + DAY // 2
    assert calls_of(lambda: fire(definitions, midnight)) < 50 * ordinary_calls * 4


def test_large_definitions_that_are_read_for_each_due_time_are_not_parsed_again(ordinary_calls):
    definitions = [read_definition({"every": "1m", "skip": a_thousand_dates(n)}) for n in range(6)]
    fire(reread(definitions), NOW, 60)
    copies = reread(definitions)
    assert calls_of(lambda: fire(copies, NOW + 60, 60)) < 6 * ordinary_calls * 1.5


def test_costly_work_drops_nothing_that_another_schedule_needs(ordinary_calls):
    others = [
        read_definition({"every": "1s", "skip": skip}) for skip in ({"hour": 1}, a_kind_for_each_date(99))
    ]
    fire(others, NOW)
    before = calls_of(lambda: fire(others, NOW + 1))
    for number in range(100, 112):
        table = timetable(read_definition({"every": "1d", "skip": many_kinds_from_few_tables(number)}).times)
        assert len(table.times_after(NOW, 366)) == 366
        assert table.count_between(NOW, NOW + 1_000 * DAY) == 1_000
    assert calls_of(lambda: fire(others, NOW + 2)) <= before


def test_a_large_definition_keeps_its_timetable_whatever_the_caches_drop(monkeypatch, ordinary_calls):
    for name in ("timetables._SMALL", "timetables._LARGE", "day_kinds._SHARED", "searches._SORTED_DAYS"):
        monkeypatch.setattr(f"dueline.rules.times.{name}", SizedCache(0))
    definitions = [read_definition({"every": "1s", "skip": a_kind_for_each_date(200)})]
    fire(definitions, NOW)
    copies = reread(definitions)
    assert calls_of(lambda: fire(copies, NOW + 1)) < ordinary_calls * 1.5


def test_a_large_definition_leaves_little_behind():
    def use(number):
        definition = read_definition({"every": "1s", "start": number, "skip": a_thousand_dates(0)})
        check_times(definition.times)
        fire([definition], NOW)

    for number in range(4):
        use(number)
    tracemalloc.start()
    try:
        for number in range(4, 8):
            use(number)
        gc.collect()
        held_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held_bytes < 4 * 100_000


def test_a_cache_drops_its_oldest_entries_to_stay_within_its_bytes():
    cache = SizedCache(10_000)
    for key in "abcd":
        cache.put(key, key.upper(), 3_000)
    cache.put("b", "again", 3_000)
    cache.put("e", "E", 3_000)
    cache.put("too large", "F", 10_001)
    assert [cache.get(key) for key in [*"abcde", "too large"]] == [None, "again", None, "D", "E", None]


def random_table(rng):
    choices = {
        "hour": ["*", "*", "2", "0-11", "12-23"],
        "minute": ["*", "*", "30"],
        "day_of_month": ["*", "*", "L", "1-28", "29"],
        "month": ["*", "*", "2", "3,10", "1-11"],
        "day_of_week": ["*", "*", "Sun", "Mon-Sat"],
        "year": ["*", "*", "*", "2028", "2031-2033"],
    }
    extra = rng.choice([{}, {}, {}, {"business_day": "last"}, {"every_days": 45, "from": "2026-12-30"}])
    return {name: rng.choice(values) for name, values in choices.items()} | extra


def assert_searches_agree(one, other, rng, what):
    for days in (1, 64, 370, 3_000):
        first = NOW + rng.randrange(-400 * DAY, 400 * DAY)
        last = first + days * DAY + rng.randrange(-DAY, DAY)
        for question in (DaySearch.earliest, DaySearch.latest, DaySearch.total):
            assert question(one, first, last) == question(other, first, last), what
        assert one.skips(first) == other.skips(first), what


@pytest.mark.parametrize("seed", range(4))
def test_looking_at_single_days_agrees_with_sorting_all_of_them(seed):
    rng = random.Random(seed)
    for _ in range(40):
        written = {
            "timezone": rng.choice(["UTC", "Europe/Berlin", "America/Santiago", "Pacific/Auckland"]),
            "calendar": [random_table(rng) for _ in range(rng.randint(0, 2))],
            "skip": [random_table(rng) for _ in range(rng.randint(0, 4))],
            "every": rng.choice([None, 1, 86_399, 100 * DAY + 7]),
            "holidays": rng.choice([None, ["2027-01-01", "2027-12-31"]]),
        }
        spec = read_definition(written).times
        kept = KeptRecurrence(parse_recurrence(spec), rng.choice([None, spec]))
        zone = load_zone(spec.timezone)
        by_day, by_kind = DaySearch(kept, zone, NearbyDays(kept)), DaySearch(kept, zone, None)
        assert_searches_agree(by_day, by_kind, rng, written)


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_pattern_has_the_times_that_sorting_all_days_gives(seed):
    rng = random.Random(seed)
    for _ in range(60):
        zone = rng.choice(["UTC", "Europe/Berlin", "America/Santiago", "Pacific/Auckland"])
        spec = read_definition({"timezone": zone, "calendar": [random_table(rng)]}).times
        kept = KeptRecurrence(parse_recurrence(spec), None)
        by_day, by_kind = (DaySearch(kept, load_zone(zone), days) for days in (nearby_days(kept), None))
        assert_searches_agree(by_day, by_kind, rng, spec)


def test_too_many_kinds_are_refused_although_no_search_needs_them_all():
    skips = [*a_kind_for_each_date(0), {"hour": 5, "day_of_week": "Mon"}]
    with pytest.raises(Refusal, match="too many kinds of day"):
        check_times(read_definition({"every": "1s", "skip": skips}).times)
