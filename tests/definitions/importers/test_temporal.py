import base64
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.definitions.importers.helpers import SAMPLES, Output, instants, refusal_of

NIGHTLY, POLL = (SAMPLES / f"temporal-{name}.json" for name in ("nightly-report", "poll-feeds"))
AFTER = "2030-01-01T00:00:00Z"
ANY_DAY = {
    "dayOfMonth": [{"start": 1, "end": 31}],
    "month": [{"start": 1, "end": 12}],
    "dayOfWeek": [{"end": 6}],
}
MIDNIGHT = {"second": [{}], "minute": [{}], "hour": [{}], **ANY_DAY}


def described(workflow=None, **schedule):
    start = {"workflowId": "job", "workflowType": {"name": "Job"}, **(workflow or {})}
    return json.dumps({"schedule": {"action": {"startWorkflow": start}, **schedule}})


def payload(data, encoding=b"json/plain"):
    return {
        "metadata": {"encoding": base64.b64encode(encoding).decode()},
        "data": base64.b64encode(data).decode(),
    }


@pytest.fixture
def imported(tmp_path):
    return lambda *flags, **parts: Output(tmp_path, "temporal", "-", *flags, input=described(**parts))


@pytest.mark.parametrize(("path", "jitter"), [(NIGHTLY, 0), (POLL, 30)])
def test_the_samples_fire_when_temporal_said(tmp_path, path, jitter):
    info = json.loads(path.read_text())["info"]
    output = Output(tmp_path, "temporal", path)
    ours = output.times(path.stem, info["createTime"], 10)
    assert all(0 <= t - n <= jitter for n, t in zip(ours, instants(*info["futureActionTimes"]), strict=True))
    assert f"note: {path.stem}" not in output.stderr


def test_policies_and_state(tmp_path):
    assert Output(tmp_path, "temporal", NIGHTLY, POLL).schedules[POLL.stem] == {
        "description": "waiting for the new feed",
        "every": "15m",
        "offset": "5m",
        "jitter": "30s",
        "overlap": "skip",
        "catchup_window": "365d",
        "paused": True,
        "remaining_actions": 100,
        "queue": "feeds",
        "task": "PollFeeds",
    }


def test_a_difference_from_temporals_own_times_is_noted(tmp_path):
    text = NIGHTLY.read_text().replace("Europe/Berlin", "Europe/London")
    output = Output(tmp_path, "temporal", "-", input=text)
    assert "note: nightly: Temporal would fire at 2026-12-28T01:30:00Z, and this" in output.stderr


def matches(calendar, moment):
    values = {"hour": moment.hour, "dayOfMonth": moment.day, "month": moment.month}
    return all(
        any(
            value in range(r["start"], max(r["start"], r["end"]) + 1, r["step"] or 1) for r in calendar[field]
        )
        for field, value in {**values, "dayOfWeek": moment.isoweekday() % 7}.items()
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_calendars_and_exclusions_against_a_scan_of_a_year(imported, seed):
    chance = random.Random(seed)

    def ranges(low, high):
        ends = [
            (chance.randint(low, high // 2), chance.randint(0, high)) for _ in range(chance.randint(1, 3))
        ]
        return [{"start": start, "end": end, "step": chance.randint(0, 3)} for start, end in ends]

    def calendar():
        days = {"dayOfMonth": ranges(1, 31), "month": ranges(1, 12), "dayOfWeek": ranges(0, 6)}
        return {**MIDNIGHT, "hour": ranges(0, 23), **days}

    wanted, excluded = [calendar(), calendar()], calendar()
    spec = {"structuredCalendar": wanted, "excludeStructuredCalendar": [excluded]}
    hours = (datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=count) for count in range(1, 8_760))
    due = [h.timestamp() for h in hours if any(matches(c, h) for c in wanted) and not matches(excluded, h)]
    assert due
    assert imported(spec=spec).times("job", AFTER, len(due)) == due


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {"structuredCalendar": [{**MIDNIGHT, "second": [{"start": 5}], "year": [{"start": 2032}]}]},
            ["2032-01-01T00:00:05Z", "2032-01-02T00:00:05Z"],
        ),
        (
            {"interval": [{"interval": "3600s", "phase": "60s"}, {"interval": "1800s"}]},
            ["2030-01-01T00:01:00Z", "2030-01-01T00:30:00Z", "2030-01-01T01:00:00Z"],
        ),
        (
            {"calendar": [{"hour": "9", "dayOfMonth": "13", "dayOfWeek": "Fri", "comment": "unlucky"}]},
            ["2030-09-13T09:00:00Z", "2030-12-13T09:00:00Z"],
        ),
        ({"cron_string": ["CRON_TZ=Asia/Tokyo 0 9 13 * 5"]}, ["2030-09-13T00:00:00Z"]),
        (
            {"interval": [{"interval": "43200s"}], "excludeCalendar": [{"dayOfMonth": "2"}]},
            ["2030-01-01T12:00:00Z", "2030-01-02T12:00:00Z"],
        ),
        (
            {"cronString": ["30 2 30,31 3 *"], "timezoneName": "Europe/Berlin"},
            ["2030-03-30T01:30:00Z", "2031-03-31T00:30:00Z"],  # the other two fall in the skipped hour
        ),
    ],
)
def test_times(imported, spec, expected):
    assert imported(spec=spec).times("job", AFTER, len(expected)) == instants(*expected)


def test_bounds_are_inclusive(imported):
    bounds = {"startTime": "2030-02-01T00:00:00Z", "endTime": "2030-02-02T00:00:00Z"}
    output = imported(spec={"structuredCalendar": [MIDNIGHT], **bounds})
    assert output.times("job", AFTER, 5) == instants(*bounds.values())


def test_a_limit_with_no_count_is_used_up(imported):
    assert imported(state={"limitedActions": True}).schedules["job"]["remaining_actions"] == 0
    assert "remaining_actions" not in imported(state={"remainingActions": "5"}).schedules["job"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"payloads": [payload(b"1"), payload(b"", b"binary/null")]}, [1, None]),
        ([{"region": "eu"}], {"region": "eu"}),
        ([payload(b'"a"'), 2], ["a", 2]),
    ],
)
def test_inputs(imported, written, expected):
    assert imported("--json", workflow={"input": written}).schedules["job"]["input"] == expected


def test_an_encrypted_input_pauses_the_schedule(imported):
    output = imported(workflow={"input": {"payloads": [payload(b"\xff", b"binary/encrypted")]}})
    assert output.schedules["job"] == {"task": "Job", "paused": True}
    assert 'so it is paused: a payload has the encoding "binary/encrypted"' in output.stderr


def test_retries_and_whatever_is_not_carried_over(imported):
    retry = {"initialInterval": "0.500s", "backoffCoefficient": 3, "nonRetryableErrorTypes": ["Bad"]}
    workflow = {"retryPolicy": retry, "memo": {"fields": {"a": 1}}, "taskQueue": {"name": "eu:west"}}
    spec = {"structuredCalendar": [ANY_DAY], "timezoneData": "VFo="}
    output = imported("--name", "n", workflow=workflow, spec=spec, policies={"overlapPolicy": "Unspecified"})
    assert output.schedules["n"] == {
        "queue": "eu-west",
        "task": "Job",
        "retry": {"tries": 1_000_000, "backoff": "0.5s", "max_backoff": "50s"},
    }
    for named in ("has no second", "was 3", "nonRetryableErrorTypes", ".memo", "timezoneData", '"eu:west"'):
        assert named in output.stderr


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[]", "is not valid"),
        ('{"scheduleId": "a", "info": {}}', "expected the output of `temporal schedule describe"),
        ('{"schedule": {}}', "workflowType.name: is missing"),
        (described(spec={"jitter": "soon"}), "schedule.spec.jitter: expected a duration"),
        (described(spec={"interval": [7]}), "schedule.spec.interval: expected a table, got 7"),
        (described(spec={"structuredCalendar": [{"hour": [{"end": 10**9}]}]}), "hour: expected 0 to 23"),
        (described(policies={"overlapPolicy": "BUFFER_TWO"}), 'overlap: "BUFFER_TWO" is unknown'),
    ],
)
def test_bad_input(text, problem):
    assert problem in refusal_of("temporal", "-", input=text)
