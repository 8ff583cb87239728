"""Period matching agrees with an oracle that walks through the calendar, with none of Dueline's searches."""

import random
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import holidays
import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.messages.definition import Upstream
from dueline.rules.runs.model import Revision
from dueline.rules.upstreams.history import History, extend_history
from dueline.rules.upstreams.periods import dependant_times, needed_times

HOUR, DAY = 3_600, 86_400
ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata")
# Weeks in which some of those zones change their clocks, and the week of Christmas.
WEEKS = (date(2030, 3, 7), date(2030, 3, 29), date(2030, 4, 4), date(2030, 10, 24), date(2030, 12, 22))
GERMAN_HOLIDAYS = holidays.country_holidays("DE", years=(2030, 2031))


def instant(day, hour=0, zone="UTC", minute=0):
    return int(datetime(day.year, day.month, day.day, hour, minute, tzinfo=ZoneInfo(zone)).timestamp())


def random_times(rng, week):
    """Returns the keys of a schedule, and its due times from well before the week to well after it."""
    first, last = instant(week) - 20 * DAY, instant(week) + 30 * DAY
    if rng.random() < 0.25:
        every = rng.choice((HOUR, 7 * HOUR, 3 * DAY))
        return {"every": every}, [time for time in range(first, last, HOUR) if time % every == 0]
    zone, minute = rng.choice(ZONES), rng.choice((0, 30))
    # Clocks change between 1 and 3, and what happens to those hours is tested with the calendars.
    hours = sorted(rng.sample([0, *range(4, 24)], rng.choice((1, 1, 3))))
    weekdays = rng.choice((range(1, 8), range(1, 8), range(1, 6), [rng.randint(1, 6)]))
    cron = f"{minute} {','.join(map(str, hours))} * * {','.join(map(str, weekdays))}"
    keys, closed = {"cron": cron, "timezone": zone}, set()
    if rng.random() < 0.5 and len(weekdays) > 1:
        own = week + timedelta(rng.randrange(7))
        keys["holidays"], closed = ["DE", own.isoformat()], {own, *GERMAN_HOLIDAYS}
    days = [week + timedelta(number) for number in range(-20, 30)]
    due = [day for day in days if day.isoweekday() in weekdays and day not in closed]
    return keys, [instant(day, hour, zone, minute) for day in due for hour in hours]


def random_history(rng, week, **other_keys):
    """Returns a history with edits and deletions, and each of its due times with whether it existed then."""
    changes = sorted(rng.sample(range(instant(week) - 2 * DAY, instant(week) + 7 * DAY, 1_800), 4))
    history, definitions, times, is_live, since = None, {}, {}, False, 0
    for number, after in enumerate(changes[: rng.randint(1, 4)], start=1):
        status = rng.choice(("active", "active", "paused", "deleted")) if is_live else "active"
        if status == "active":
            keys, due = random_times(rng, week)
            definitions[number] = read_definition(keys | other_keys)
            since = after if is_live else since
            times = {time: existed for time, existed in times.items() if time <= since}
            times |= {time: time > after for time in due if time > since}
        is_live, since = status != "deleted", after
        revision = Revision(number, after, after, status, max(definitions))
        history = extend_history(history, [revision], definitions)
    return history, dict(sorted(times.items()))


def oracle(upstream_times, dependant_due, time, link, is_backfill):
    previous, until = max(due for due in dependant_due if due < time), time + link.offset_seconds
    window = [due for due in upstream_times if previous + link.offset_seconds < due <= until]
    if not is_backfill and any(upstream_times[due] for due in window):
        window = [due for due in window if upstream_times[due]]
    window = window or [max(due for due in upstream_times if due <= until)]
    return window[-1:] if link.match == "latest" else window


@pytest.mark.parametrize("week", WEEKS, ids=str)
def test_matching_agrees_with_the_oracle_in_both_directions(week):
    sizes = set()
    for seed in range(30):
        rng = random.Random(f"{week} {seed}")
        entry = {"schedule": "up", "match": rng.choice(("all", "all", "latest"))}
        entry["offset"] = rng.choice((0, 0, -DAY, 1_800))
        upstream, upstream_times = random_history(rng, week)
        dependant, due = random_history(rng, week, after=[entry])
        (link,), is_backfill = dependant.upstreams_at(0), rng.random() < 0.2
        first, last = instant(week) - 3 * DAY, instant(week) + 9 * DAY
        expected = {
            time: oracle(upstream_times, due, time, link, is_backfill)
            for time in due
            if first <= time <= last
        }
        for time, times in expected.items():
            previous = dependant.previous_before(time)
            needed = needed_times(upstream, link, time, previous, is_backfill=is_backfill)
            assert (list(needed.times()), needed.count) == (times, len(times)), (seed, time)
            sizes.add(min(len(times), 3))
        for time in rng.choices([each for each in upstream_times if first - DAY <= each <= last], k=8):
            found = dependant_times(
                "default/down", dependant, "default/up", upstream, time, is_backfill=is_backfill
            )
            within = [each for each in takewhile(last.__ge__, found) if each >= first]
            assert within == [each for each, times in expected.items() if time in times], (seed, time)
    assert sizes == {1, 2, 3}


def history_of(**keys):
    return History.of(read_definition(keys))


@pytest.mark.parametrize(
    ("day", "count"), [(date(2030, 3, 30), 24), (date(2030, 3, 31), 23), (date(2030, 10, 27), 25)]
)
def test_a_day_needs_as_many_hourly_runs_as_it_has_hours(day, count):
    hourly = history_of(cron="0 * * * *", timezone="Europe/Berlin")
    previous, time = (instant(each, zone="Europe/Berlin") for each in (day, day + timedelta(1)))
    assert needed_times(hourly, Upstream("up"), time, previous).count == count


def test_with_no_previous_time_only_the_latest_counts_and_with_no_upstream_time_nothing_matches():
    noon = instant(date(2030, 1, 7), 12)
    assert list(needed_times(history_of(every="1h"), Upstream("up"), noon + 5, None).times()) == [noon]
    later = history_of(at=datetime.fromtimestamp(noon + 1, UTC))
    assert not needed_times(later, Upstream("up"), noon, noon - DAY)
    assert not needed_times(None, Upstream("up"), noon, noon - DAY)
