import random
import sys
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import ModuleType
from zoneinfo import ZoneInfo

import pytest
from celery import Celery, schedules
from celery.beat import BeatLazyFunc
from celery.schedules import crontab
from kombu import Exchange, Queue
from kombu.common import Broadcast
from kombu.utils.json import loads

from dueline.messages.celery_tasks import celery_task
from tests.definitions.importers.helpers import Output, refusal_of


@pytest.fixture
def app(monkeypatch):
    module = ModuleType("beat_app")
    module.app, module.other = Celery("shop", set_as_current=False), 7
    module.app.conf.worker_send_task_events = True
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module.app


@pytest.fixture
def imported(app, tmp_path):
    def run(*flags, **entries):
        for name, entry in entries.items():
            app.conf.beat_schedule[name] = {"task": "shop.job", "schedule": 60, **entry}
        return Output(tmp_path, "celery", "beat_app:app", *flags)

    app.conf.beat_schedule = {}
    return run


def idle():
    pass


def beat_times(app, fields, after, count):
    """What Celery's own crontab says, asked as beat asks it."""
    clock = [datetime.fromisoformat(after)]
    schedule = crontab(**fields, app=app, nowfun=lambda: clock[-1].astimezone(app.timezone))
    for _ in range(count):
        clock.append(clock[-1] + schedule.remaining_estimate(clock[-1]))
    return [moment.timestamp() for moment in clock[1:]]


def test_random_crontabs_fire_when_celerys_do(app, imported):
    app.conf.timezone = "Asia/Kolkata"
    choices = {
        "minute": ["*", 0, "*/7", "5-50/15", "50-10", [1, 2, 3, 40]],
        "hour": ["*", 7, "*/5", "22-2", "0,8-17"],
        "day_of_month": ["*", 1, "*/2", "2-30/2", "1-7,15-21", 13],
        "month_of_year": ["*", "*/3", 2, "11-2"],
        "day_of_week": ["*", "sun", "mon-fri", "*/2", "fri-mon", {5}],
    }
    chance, after = random.Random(1), "2030-01-30T12:00:00+00:00"
    cases = {f"c{n}": {field: chance.choice(its) for field, its in choices.items()} for n in range(150)}
    output = imported(**{name: {"schedule": crontab(**fields)} for name, fields in cases.items()})
    for name, fields in cases.items():
        assert output.times(name, after, 25) == beat_times(app, fields, after, 25), fields


def test_both_day_fields_must_match_across_clock_changes(app, imported):
    app.conf.timezone = ZoneInfo("Europe/Berlin")
    fields = {"minute": 30, "hour": 7, "day_of_month": "1-7", "day_of_week": "mon"}
    times = imported(first={"schedule": crontab(**fields)}).times("first", "2030-01-01T00:00:00Z", 12)
    assert times == beat_times(app, fields, "2030-01-01T00:00:00+00:00", 12)
    assert [datetime.fromtimestamp(time, UTC).month for time in times] == list(range(1, 13))


@pytest.mark.parametrize(
    ("schedule", "every"),
    [(30.0, "30s"), (timedelta(days=1, minutes=5), "1d5m"), (schedules.schedule(90, relative=True), "1m30s")],
)
def test_periods(imported, schedule, every):
    output = imported(job={"schedule": schedule})
    assert output.schedules["job"]["every"] == every
    assert "counts from 1970" in output.stderr


def test_arguments_reach_a_worker_as_they_were(imported):
    args = [datetime(2030, 1, 1, tzinfo=UTC), Decimal("1.10"), uuid.UUID(int=1), "é"]
    output = imported(job={"args": tuple(args), "kwargs": {"deep": {"a": [1.5]}}})
    body = celery_task("id", "shop.job", output.schedules["job"]["input"], 0, 0).body
    assert loads(body)[:2] == [args, {"deep": {"a": [1.5]}}]


def test_none_needs_json(app, imported):
    assert imported("--json", job={"args": [None]}).schedules["job"]["input"] == {"args": [None]}
    assert "job: input: holds null, which TOML cannot carry; add --json" in refusal_of("celery", "beat_app")


def test_entries_added_by_a_signal_and_what_the_app_prints(app, imported):
    def add(sender, **_):
        print("setting up")
        sender.add_periodic_task(10, sender.signature("shop.add", (2, 2)), expires=20)

    app.on_after_finalize.connect(add)
    output = imported()
    assert output.schedules["shop.add(2, 2)"]["catchup_window"] == "20s"
    assert "setting up" in output.stderr


def test_routes(app, imported):
    feeds = Exchange("feeds", "topic")
    app.conf.task_default_queue = "main"
    app.conf.task_queues = [
        Queue("main"),
        Queue("news", feeds, "news.#"),
        Queue("urgent", feeds, "#.urgent"),
        Broadcast("everyone"),
    ]
    app.conf.task_routes = {"shop.routed.*": {"queue": "routed"}}
    app.task(name="shop.routed.own", queue="own", shared=False)(idle)
    output = imported(
        default={},
        routed={"task": "shop.routed.job"},
        own={"task": "shop.routed.own"},
        option={"task": "shop.routed.own", "options": {"queue": "option"}},
        topic={"options": {"queue": "urgent", "routing_key": "news.eu"}},
        exchange={"options": {"exchange": "feeds", "routing_key": "a.urgent"}},
        two={"options": {"exchange": "feeds", "routing_key": "news.urgent"}},
        broadcast={"options": {"queue": "everyone"}},
    )
    assert {name: table["queue"] for name, table in output.schedules.items()} == {
        **{name: name for name in ("routed", "own", "option")},
        "default": "main",
        "topic": "news",
        "exchange": "urgent",
    }
    assert 'not imported: two: a schedule has one queue, and the exchange "feeds" leads to news, urgent' in (
        output.stderr
    )
    assert "not imported: broadcast: is broadcast" in output.stderr


def test_limits_and_options(app, imported):
    app.conf.beat_cron_starting_deadline = 120
    app.task(name="shop.slow", time_limit=7_200, soft_time_limit=7_000, shared=False)(idle)
    output = imported(
        "--timeout",
        "10m",
        plain={"schedule": crontab()},
        slow={"task": "shop.slow"},
        limited={"options": {"time_limit": 30, "soft_time_limit": 20, "priority": 3, "countdown": 5}},
    )
    assert [table["timeout"] for table in output.schedules.values()] == ["10m", "2h1m", "30s"]
    assert [table.get("catchup_window") for table in output.schedules.values()] == ["2m", None, None]
    assert "note: limited: these options are not carried over: countdown, priority, soft_time_limit\n" in (
        output.stderr
    )
    assert "note: slow" not in output.stderr


@pytest.mark.parametrize(
    ("settings", "task", "options", "timeout"),
    [
        ({"task_soft_time_limit": 21_600}, None, {}, "6h1m"),
        ({"task_soft_time_limit": 21_600}, {}, {"time_limit": 30}, "6h1m"),
        ({"task_time_limit": 60}, {"soft_time_limit": 7_200}, {}, "2h1m"),
        ({}, None, {"soft_time_limit": 7_200}, "2h1m"),
        ({"task_annotations": {"shop.job": {"time_limit": 7_200}}}, None, {}, "2h1m"),
        ({"task_annotations": {"*": {"soft_time_limit": 7_200}}}, {}, {}, "2h1m"),
        ({"task_routes": {"shop.job": {"time_limit": 7_200}}}, None, {}, "2h1m"),
    ],
)
def test_no_timeout_is_shorter_than_a_limit(app, imported, settings, task, options, timeout):
    app.conf.update(settings)
    if task is not None:
        app.task(name="shop.job", shared=False, **task)(idle)
    assert imported(job={"options": options}).schedules["job"]["timeout"] == timeout


def test_a_limit_that_the_worker_would_undercut_is_noted(app, imported):
    app.conf.task_time_limit = 300
    assert "a worker applies the task's own, 5m" in imported(job={"options": {"time_limit": 7_200}}).stderr


def test_every_key_of_an_entry_is_carried_over_or_named(imported):
    output = imported(
        off={"enabled": False, "description": "Not yet"},
        on={"enabled": True, "one_off": True, "relative": True, "kwargs": {"api_token": "hunter2"}},
    )
    assert (output.schedules["off"]["paused"], output.schedules["off"]["description"]) == (True, "Not yet")
    assert "paused" not in output.schedules["on"]
    assert "note: off: is not enabled, so it is paused\n" in output.stderr
    assert "note: on: these keys are not carried over: one_off, relative\n" in output.stderr
    assert "note: on: the argument api_token looks like a secret" in output.stderr


@pytest.mark.parametrize("backend", ["django-db", "nowhere.backends:Store", "nothing://:hunter2@host"])
def test_a_backend_that_cannot_be_loaded_is_only_noted(app, imported, backend):
    app.conf.result_backend = backend
    output = imported(job={})
    assert list(output.schedules) == ["job"]
    assert "the result backend cannot be loaded here" in output.stderr
    assert "hunter2" not in output.stderr


@pytest.mark.parametrize(
    "source",
    [
        "import os; os.environ['NO_SUCH_SETTING']",
        "def (",
        "raise SystemExit('set\\nit up')",
        "from celery import Celery; app = Celery(include=['nowhere'], set_as_current=False)",
    ],
)
def test_an_app_that_fails_is_one_line(tmp_path, monkeypatch, source):
    (tmp_path / "failing_app.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    (line,) = refusal_of("celery", "failing_app:app").splitlines()
    sys.modules.pop("failing_app", None)
    assert line.startswith('"failing_app:app": the app could not be loaded: ')


def sunset():
    made = schedules.solar.__new__(schedules.solar)  # its constructor needs the ephem package
    made.event = "sunset"
    return made


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"schedule": sunset()}, "is a solar schedule (sunset)"),
        ({"schedule": type("Odd", (crontab,), {})()}, "has a schedule of the class Odd"),
        ({"schedule": 0.5}, "every: expected at least 1 second"),
        ({"schedule": 1.5}, "every: expected a whole number of seconds"),
        ({"args": [BeatLazyFunc(dict)]}, "its arguments cannot be written down"),
        ({"args": [float("nan")]}, "input: holds nan"),
        ({"options": {"queue": "a b"}}, "queue: expected"),
        ({"args": 5}, "TypeError"),
        ({"task": None}, "expected a dict with a task and a schedule"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_left_out_is_named(imported, entry, why):
    output = imported(odd=entry, fine={})
    assert list(output.schedules) == ["fine"]
    assert f"not imported: odd: {why}" in output.stderr


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"worker_send_task_events": False}, "must be started with -E"),
        ({"broker_url": "redis://:hunter2@127.0.0.1"}, "the app's broker is redis;"),
        ({"accept_content": ["pickle"]}, 'must include "json"'),
        ({"result_backend": "rpc://", "result_serializer": "pickle"}, "only as JSON or msgpack"),
        ({"control_exchange": "shop"}, "only the default event_exchange and control_exchange"),
        ({"beat_scheduler": "redbeat.RedBeatScheduler"}, "only beat_schedule is read"),
    ],
)
def test_settings_that_stand_in_the_way(app, imported, settings, note):
    assert note not in imported(job={}).stderr
    app.conf.update(settings)
    assert note in imported().stderr
    assert "hunter2" not in imported().stderr


def test_beats_own_clean_up_is_kept(app, imported, tmp_path):
    app.conf.result_backend = f"file://{tmp_path}"
    assert imported(job={}).schedules["celery.backend_cleanup"]["cron"] == "0 4 * * *"


def test_a_wrong_target(app, monkeypatch):
    assert "there is no module nowhere" in refusal_of("celery", "nowhere:app")
    assert "is not a Celery app" in refusal_of("celery", "beat_app:other")
    assert "beat_app has nothing of that name" in refusal_of("celery", "beat_app:ap")
    monkeypatch.setitem(sys.modules, "celery", None)
    assert "Celery is not installed here" in refusal_of("celery", "beat_app:app")
