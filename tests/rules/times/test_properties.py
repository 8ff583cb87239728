"""Seeded comparisons with cronsim, and with a reading of the rules that tries every instant."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from cronsim import CronSim, CronSimError

from dueline.messages.errors import Refusal
from dueline.messages.zones import load_zone
from tests.rules.times.helpers import instant, table_of, times_after

# cronsim is wrong where clocks shift by half an hour, or off the hour.
CRONSIM_CHANGES = [
    ("UTC", "2028-02-29T00:00:00Z"),
    ("Asia/Kolkata", "2026-12-31T18:30:00Z"),
    ("America/New_York", "2026-03-08T07:00:00Z"),
    ("America/New_York", "2026-11-01T06:00:00Z"),
    ("Europe/Berlin", "2025-03-30T01:00:00Z"),
    ("Europe/Berlin", "2025-10-26T01:00:00Z"),
    ("Australia/Sydney", "2025-04-05T16:00:00Z"),
]
ALL_CHANGES = [
    *CRONSIM_CHANGES,
    ("Australia/Lord_Howe", "2025-04-05T15:00:00Z"),
    ("Australia/Lord_Howe", "2025-10-04T15:30:00Z"),
    ("Pacific/Chatham", "2025-09-27T14:00:00Z"),
    ("America/Santiago", "2025-04-06T03:00:00Z"),
    ("America/Havana", "2025-03-09T05:00:00Z"),
    ("America/Nuuk", "2025-03-30T01:00:00Z"),
    ("Antarctica/Troll", "2025-10-26T01:00:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00:00Z"),
]


def random_field(rng, low, high, extras=()):
    first, last = sorted(rng.randint(low, high) for _ in range(2))
    step = rng.randint(1, 9)
    plain = [
        "*",
        "*",
        f"*/{step}",
        f"{first}",
        f"{first},{last}",
        f"{first}-{last}",
        f"{first}-{last}/{step}",
    ]
    return rng.choice([*plain, f"{first}/{step}", *extras])


def random_cron(rng):
    time = [random_field(rng, 0, 59), random_field(rng, 0, rng.choice([3, 23]))]
    if rng.random() < 0.5:
        return " ".join([*time, "* * *"])
    weekday = rng.randint(0, 7)
    days = random_field(rng, 1, 31, ["L", "LW"])
    weekdays = random_field(rng, 0, 7, [f"{weekday}L", f"{weekday}#{rng.randint(1, 4)}", "mon-FRI"])
    return " ".join([*time, days, random_field(rng, 1, 12, ["Mar-nov"]), weekdays])


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_cronsim(seed):
    rng = random.Random(seed)
    for _ in range(150):
        cron = random_cron(rng)
        zone, change = rng.choice(CRONSIM_CHANGES)
        after = instant(change) - rng.randint(1, 4 * 3_600)
        try:
            oracle = CronSim(cron, datetime.fromtimestamp(after, load_zone(zone)))
            expected = [int(time.timestamp()) for time in islice(oracle, 10)]
        except CronSimError:
            expected = []
        expected = [time for time in expected if time < instant("2100-12-01T00:00:00Z")]
        if expected:
            assert times_after(table_of(cron=cron, timezone=zone), after, len(expected)) == expected, cron
        else:
            with pytest.raises(Refusal, match="never fire"):
                table_of(cron=cron, timezone=zone)


def random_table(rng):
    choices = {"minute": range(0, 60, 5), "hour": [0, 1, 2, 3, 4, 22, 23], "day_of_week": range(7)}
    return {
        name: ("*/5" if name == "minute" else "*")
        if rng.random() < 0.4
        else rng.sample(list(values), rng.randint(1, 4))
        for name, values in choices.items()
    }


def matches(table, wall):
    shown = {"minute": wall.minute, "hour": wall.hour, "day_of_week": wall.isoweekday() % 7}
    return all(values[0] == "*" or shown[name] in values for name, values in table.items())


def is_due(definition, time):
    """The rules for one instant. All of the definition's times are multiples of five minutes."""
    zone = load_zone(definition["timezone"])
    local = datetime.fromtimestamp(time, zone)

    def skipped(wall):
        return any(matches(table, wall) for table in definition["skip"])

    if skipped(local):
        return False
    if time in definition["at"] or (time - definition["offset"]) % definition["every"] == 0:
        return True
    jump = local.utcoffset() - datetime.fromtimestamp(time - 1, zone).utcoffset()
    wall = local.replace(tzinfo=UTC)
    unseen = [wall - timedelta(seconds=back) for back in range(300, int(jump.total_seconds()) + 1, 300)]
    for table in definition["calendar"]:
        fixed = definition["dialect"] == "cron" and "*" not in (table["hour"][0], table["minute"][0])
        if matches(table, local) and not (fixed and local.fold):
            return True
        if fixed and any(matches(table, moment) and not skipped(moment) for moment in unseen):
            return True
    return False


@pytest.mark.parametrize("seed", range(10))
def test_next_previous_and_count_agree_with_trying_every_instant(seed):
    rng = random.Random(seed)
    for zone, change in ALL_CHANGES:
        instants = range(instant(change) - 3 * 86_400, instant(change) + 3 * 86_400, 300)
        definition = {
            "timezone": zone,
            "dialect": rng.choice(["cron", "cron", "temporal"]),
            "calendar": [random_table(rng) for _ in range(rng.randint(0, 3))],
            "skip": [{**random_table(rng), "minute": rng.choice(["*", [0, 30]])}][: rng.randint(0, 1)],
            "every": 300 * rng.choice([7, 12, 101, 289, 1_001]),
            "offset": 300 * rng.randint(0, 6),
            "at": rng.sample(instants, 3),
            "start": instants[0],
            "end": instants[-1],
        }
        expected = [time for time in instants if is_due(definition, time)]
        try:
            table = table_of(**definition)
        except Refusal:
            assert expected == []
            continue

        assert times_after(table, 0, len(instants)) == expected, definition
        assert [table.previous_before(time) for time in [*expected, 2**40]] == [None, *expected]
        assert table.count_between(0, 2**40) == len(expected)
        for _ in range(10):
            after, until = sorted(rng.choice(instants) + rng.randint(-1, 1) for _ in range(2))
            assert table.count_between(after, until) == sum(after < time <= until for time in expected)


@pytest.mark.parametrize("seed", range(4))
def test_mangled_expressions_are_refused_or_usable(seed):
    rng = random.Random(seed)
    pieces = [*"*/-,?#LW@ 0179", "", "MON", "jan", "60", "9" * 30, "\u0663", "\u00b2", "\0", "@every ", "TZ="]
    outcomes = set()
    for _ in range(1_000):
        text = list(rng.choice([random_cron(rng), "0 0 12 L-3W * ? 2030", "0 0 0 ? * 6#3", "@every 14h/3h"]))
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice(pieces)
        try:
            table = table_of(cron="".join(text), dialect=rng.choice(["cron", "temporal", "quartz"]))
        except Refusal as refusal:
            assert all(problem.startswith("cron: ") and problem.isprintable() for problem in refusal.problems)
            outcomes.add("refused")
        else:
            assert table.count_between(-1, table.next_after(-1)) == 1
            outcomes.add("usable")
    assert outcomes == {"refused", "usable"}
