import json
import random
from datetime import UTC, date, datetime, time

import msgpack
import pytest
from msgspec.structs import replace

from dueline.definitions.definition_reader import read_definition, write_definition
from dueline.messages.definition import CalendarFields, Definition, Holidays, Retry, TimeSpec
from dueline.messages.errors import Refusal
from dueline.messages.requests import read_overlap
from dueline.messages.zones import load_zone
from dueline.rules.times import check_times

EIGHT = 1_896_076_800  # 2030-01-31T08:00:00Z

EVERY_KEY = {
    "cron": "30 23 * * Mon-Fri",
    "dialect": "temporal",
    "every": "1h",
    "offset": "65m",
    "calendar": [{"hour": 9, "day_of_week": "Sat"}],
    "at": [datetime(2030, 1, 31, 8, tzinfo=UTC), "2030-01-31 09:00:01"],
    "skip": [date(2030, 12, 25), {"hour": "0-5"}],
    "holidays": ["de by", date(1970, 1, 3)],
    "timezone": "Europe/Berlin",
    "start": msgpack.Timestamp(EIGHT - 60),
    "end": date(2030, 1, 31),
    "jitter": "1.5s",
    "queue": "reports.eu",
    "task": "build report",
    "input": {"region": "eu", "limits": [1, None]},
    "protocol": "send",
    "encoding": "json",
    "overlap": "allow_all",
    "max_running": 3,
    "catchup_window": "1h",
    "catchup": "latest",
    "timeout": "2h",
    "heartbeat_timeout": 30,
    "claims": True,
    "retry": {"tries": 3, "backoff": "2s", "max_backoff": "5m"},
    "pause_on_failure": True,
    "paused": False,
    "remaining_actions": 0,
    "backend": "v1",
    "labels": {"team": "données"},
    "description": "Two\nlines",
}


def meaning(table):
    return replace(read_definition(table), source=None)


def refusal_of(table):
    with pytest.raises(Refusal) as refused:
        read_definition(table)
    return refused.value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_every_key():
    assert meaning(EVERY_KEY) == Definition(
        times=TimeSpec(
            cron=("30 23 * * MON-FRI",),
            dialect="temporal",
            every_seconds=3_600,
            offset_seconds=300,
            holidays=Holidays(codes=("DE-BY",), days=(2,)),
            calendar=(CalendarFields(second="0", minute="0", hour="9", day_of_week="SAT"),),
            at=(EIGHT, EIGHT + 1),
            skip=(CalendarFields(day_of_month="25", month="12", year="2030"), CalendarFields(hour="0-5")),
            timezone="Europe/Berlin",
            start=EIGHT - 60,
            end=EIGHT + 15 * 3_600 - 1,
        ),
        jitter_seconds=1.5,
        queue="reports.eu",
        task="build report",
        input=msgpack.packb({"limits": [1, None], "region": "eu"}),
        protocol="send",
        encoding="json",
        overlap="allow_all",
        max_running=3,
        catchup_window_seconds=3_600,
        catchup="latest",
        timeout_seconds=7_200,
        heartbeat_timeout_seconds=30,
        claims=True,
        retry=Retry(3, 2, 300),
        pause_on_failure=True,
        paused=False,
        remaining_actions=0,
        backend="v1",
        labels={"team": "données"},
        description="Two\nlines",
    )


def test_a_null_is_an_omitted_key():
    assert meaning({}) == Definition()
    assert read_definition(dict.fromkeys([*EVERY_KEY, "sla"])) == read_definition({})


def test_writing_keeps_the_form_and_reads_back_equal():
    definition = read_definition(EVERY_KEY)
    written = write_definition(definition)
    assert (written["offset"], written["end"]) == ("65m", "2030-01-31")
    assert read_definition(json.loads(json.dumps(written))) == definition
    assert read_definition(msgpack.unpackb(msgpack.packb(written))) == definition


@pytest.mark.parametrize(
    ("key", "clean", "forms"),
    [
        (
            "overlap",
            "buffer_one",
            ["BufferOne", "buffer-one", " Buffer One", "SCHEDULE_OVERLAP_POLICY_BUFFER_ONE"],
        ),
        ("timezone", "America/New_York", ["america/new york", "AMERICA-NEW-YORK", "America\\NewYork\u00a0"]),
        ("timezone", "UTC", ["utc", "Etc/UTC", "Z"]),
        ("cron", "0 9 * * MON-FRI", ["0\t9  * *\u00a0monday-Friday ", ["0 9 * * Mon \u2013 Fri"] * 2]),
        ("cron", ["@daily", "0 9 * * *"], [["0 9 * * *", "@DAILY"]]),
        ("at", EIGHT, ["2030-01-31t08:00:00z", "2030-01-31 09:00 +01:00", "2030/1/31 8:00 UTC", str(EIGHT)]),
        ("at", EIGHT, ["31 Jan 2030 8am", "January 31st, 2030 at 8:00 AM", "20300131T080000Z", EIGHT + 0.5]),
        ("at", "2030-01-31", ["31.01.2030", "1/31/2030"]),
        ("at", "2030-03-03 08:00", ["03/03/2030 8am"]),
        ("at", "2030-01-31 00:30", ["2030-01-31 12:30 am"]),
        ("at", "2030-01-31 12:30", ["2030-01-31 12:30 p.m."]),
        ("skip", ["2030-12-25"], [date(2030, 12, 25), "25 December 2030"]),
        ("calendar", [{"hour": "9,17"}], [{"hour": [9, 17], "minute": 0.0}, {"hour": "9, 17", "year": None}]),
        ("timeout", "90m", [time(1, 30), 5_400]),
        ("catchup_window", "10s", [0, "9s"]),
        ("claims", True, ["TRUE"]),
        ("remaining_actions", 5, ["5", 5.0]),
        ("retry", {"backoff": "5m", "max_backoff": "5m"}, [{"backoff": "5m"}]),
        ("retry", {"backoff": 0.5, "max_backoff": 0.5}, [{"max_backoff": 0.5}]),
        ("input", {"a": [{"x": 1, "y": 2}], "b": 0}, [{"b": 0, "a": [{"y": 2, "x": 1}]}]),
    ],
)
def test_equal_meaning_gives_equal_definitions(key, clean, forms):
    for form in forms:
        assert meaning({key: form}) == meaning({key: clean}), form


def test_a_prefix_is_the_schedules_zone():
    prefixed = {"cron": "CRON_TZ=asia/tokyo 0 9 * * *", "start": "2030-01-01"}
    assert meaning(prefixed) == meaning(
        {"cron": "0 9 * * *", "timezone": "Asia/Tokyo", "start": "2030-01-01"}
    )


def test_the_sign_of_a_numbered_zone_is_not_a_separator():
    assert [load_zone(name).key for name in ("etc/gmt-5", "etc/gmt+5")] == ["Etc/GMT-5", "Etc/GMT+5"]


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"overlap": "bufer_one"}, 'overlap: "bufer_one" is unknown; did you mean "buffer_one"?'),
        ({"time_zone": "UTC"}, 'time_zone: the key "time_zone" is unknown; did you mean "timezone"?'),
        ({"inptu": 1}, 'inptu: the key "inptu" is unknown; did you mean "input"?'),
        ({"timezone": "Berlin"}, 'timezone: "Berlin" is unknown; did you mean "Europe/Berlin"?'),
        ({"timezone": "Europe/Berln"}, 'timezone: "Europe/Berln" is unknown; did you mean "Europe/Berlin"?'),
        ({"timezone": "UTC+2"}, 'timezone: "UTC+2" is an offset'),
        ({"timezone": "../zones"}, 'timezone: "../zones" is unknown'),
        ({"cron": "TZ=Asia/Tokyo @daily", "timezone": "UTC"}, "cron: a schedule has one zone"),
        ({"cron": ["TZ=Asia/Tokyo @daily", "@hourly"]}, "cron: a schedule has one zone"),
        ({"cron": ["@daily", 5]}, "cron: entry 2: expected text, got 5"),
        ({"cron": ["@daily"] * 101}, "cron: 101 entries is over the limit of 100"),
        ({"cron": "0," * 600}, "cron: 1,200 characters is over the limit of 1,000"),
        ({"every": "0s"}, "every: expected at least 1 second"),
        ({"every": 1.5}, "every: expected a whole number of seconds"),
        ({"offset": "1s", "every": None}, "offset: has no meaning without every"),
        ({"calendar": {"hours": 1}}, 'calendar: hours: the key "hours" is unknown; did you mean "hour"?'),
        ({"calendar": {"hour": True}}, "calendar: hour: expected a whole number or text"),
        ({"at": "01/02/2030"}, 'at: "01/02/2030" may put the day or the month first'),
        ({"at": 20300131}, "at: 20300131 may be a date or Unix seconds"),
        ({"at": "2030-02-30"}, 'at: "2030-02-30" is not a date on the calendar'),
        ({"at": "2030-01-31 08.30"}, 'at: "2030-01-31 08.30" has no valid time of day'),
        ({"at": "2030-01-31 08:00 EST"}, 'at: "2030-01-31 08:00 EST" has no valid time of day'),
        ({"at": "2101-01-01"}, 'at: "2101-01-01" is after the year 2100'),
        ({"at": EIGHT * 1_000}, "at: expected a time from 1970 on"),
        ({"at": time(8)}, 'at: "08:00:00" has no date'),
        ({"at": [EIGHT] * 1_001}, "at: 1,001 entries is over the limit of 1,000"),
        ({"skip": "2030-12-25 08:00"}, "skip: expected a date without a time of day"),
        ({"start": "2031-01-01", "end": "2030-01-01"}, 'end: "2030-01-01" is before start'),
        ({"queue": "a b"}, "queue: expected 1 to 64 letters"),
        ({"task": ""}, "task: expected 1 to 128 bytes"),
        ({"max_running": 2}, 'max_running: applies only with overlap = "allow_all"'),
        ({"max_running": 2, "overlap": "alow_all"}, "overlap: "),
        ({"max_running": True, "overlap": "allow_all"}, "max_running: expected a whole number"),
        ({"timeout": 0}, "timeout: expected more than 0 seconds"),
        ({"jitter": float("nan")}, "jitter: holds nan"),
        ({"remaining_actions": 10**5_000}, "remaining_actions: holds a number that is too large"),
        ({"paused": 1}, "paused: expected true or false"),
        ({"retry": 3}, "retry: expected a table"),
        ({"retry": {"tries": 0}}, "retry: tries: expected a whole number from 1"),
        ({"retry": {"backoff": 9, "max_backoff": 5}}, "retry: max_backoff: 5 s is less than backoff"),
        ({"labels": {"tier": 1}}, "labels: tier: expected text"),
        ({"labels": {"a": "x" * 257}}, "labels: a: is over the limit of 256"),
        ({"labels": {str(n): "" for n in range(101)}}, "labels: 101 keys is over the limit of 100"),
        ({"description": "\ud800"}, "description: holds text that is not valid Unicode"),
        ({"description": "x" * 8_193}, "description: 8,193 characters is over the limit"),
        ({"calendar": nested(5_000)}, "calendar: is nested too deeply"),
        ({"holidays": "NYSEE"}, 'holidays: "NYSEE" is unknown; did you mean "NYSE"?'),
        ({"protocol": "Celery"}, 'timeout: is required with protocol = "celery"'),
        ({1: 2}, "definition: the keys of a table must be text"),
        ([], "definition: expected a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal(table, problem):
    refusal = refusal_of(table)
    [found] = refusal.problems
    assert found.startswith(problem)
    assert refusal.code == "invalid"


@pytest.mark.parametrize(
    "table", [{"input": "x" * 256 * 1024}, {"input": nested(5_000)}, {"cron": ["x" * 8_000] * 20}]
)
def test_oversize_is_too_large(table):
    assert refusal_of(table).code == "too_large"


def test_all_problems_come_at_once():
    table = {
        "evry": 1,
        "timezone": "Mars",
        "at": ["x", "y"],
        "retry": {"tries": 0, "backoff": "x"},
        "input": {1: 1},
    }
    keys = sorted(problem.partition(":")[0] for problem in refusal_of(table).problems)
    assert keys == ["at", "at", "evry", "input", "retry", "retry", "timezone"]


def test_a_long_list_of_faults_gives_a_short_answer():
    assert refusal_of({"at": ["x"] * 1_000}).problems[20:] == ("at: the entries after 20 were not read",)


def test_read_overlap():
    assert read_overlap("SCHEDULE_OVERLAP_POLICY_SKIP") == "skip"
    with pytest.raises(Refusal, match=r"^overlap: 3 is unknown"):
        read_overlap(3)


ODDITIES = [
    *(None, True, 0, -1, 1.5, 2**63, -(10**400), 1e308, float("nan"), float("inf"), b"\xff"),
    *(
        "",
        " ",
        "\udc80",
        "\0",
        "\x1b[2J",
        "*",
        "9" * 5_000,
        "9999-12-31T23:59:59-23:59",
        "1970-01-01T00:00+14",
    ),
    *(date.min, date.max, datetime.max.replace(tzinfo=UTC), datetime.min.replace(tzinfo=UTC), time(8)),
    *(
        msgpack.Timestamp(-(2**63)),
        msgpack.Timestamp(2**63 - 1),
        msgpack.Timestamp(EIGHT, 5_000),
        msgpack.ExtType(1, b""),
    ),
]
INNER_KEYS = ["hour", "year", "day_of_week", "tries", "backoff", "", "\udc80", "\n", 1, None, b"k"]


def random_value(rng, depth=0):
    shape = rng.random() if depth < 2 else 1
    if shape < 0.2:
        return [random_value(rng, depth + 1) for _ in range(rng.randint(0, 2))]
    if shape < 0.4:
        return {rng.choice(INNER_KEYS): random_value(rng, depth + 1) for _ in range(rng.randint(0, 2))}
    return rng.choice(ODDITIES if rng.random() < 0.7 else list(EVERY_KEY.values()))


@pytest.mark.parametrize("seed", range(4))
def test_any_table_is_refused_or_reads_back_equal(seed):
    rng = random.Random(seed)
    accepted = 0
    for _ in range(2_500):
        table = {key: EVERY_KEY[key] for key in rng.sample(list(EVERY_KEY), 3)}
        table[rng.choice([*EVERY_KEY, *INNER_KEYS])] = random_value(rng)
        try:
            definition = read_definition(table)
            check_times(definition.times)
        except Refusal as refusal:
            assert refusal.problems and all(problem.isprintable() for problem in refusal.problems), table
            continue
        written = write_definition(definition)
        assert read_definition(written) == definition
        assert read_definition(json.loads(json.dumps(written | {"input": None}))) == replace(
            definition, input=None
        )
        accepted += 1
    assert accepted > 100
