"""The recipes of docs/migrating.md: each due time is started once, by the old scheduler or by Dueline."""

from datetime import UTC, datetime

import pytest
from celery import Celery
from celery.schedules import crontab

from tests.definitions.importers.helpers import Output
from tests.support.world_clock import ORIGIN, at

MINUTELY = {"cron": "* * * * *", "overlap": "allow_all"}


def ask(world, time):
    """What `ping --only-if-watched` asks. Returns whether the job is cron's to run, and runs it."""
    result = world.report({"type": "started", "schedule": "job", "time": at(time)}).result
    if result.get("started_by_dueline"):
        return False
    if result["run_id"]:
        world.complete(result["run_id"])
    return True


def started_by_dueline(world):
    return [start.nominal_time for start in world.starts()]


# Cron asks 2 s after each minute. So the second switch falls between a due time and its question.
@pytest.mark.parametrize("switch_second", [119, 121, 150])
@pytest.mark.parametrize(("before", "after"), [("watch", "dueline"), ("dueline", "watch"), (None, "dueline")])
def test_from_cron_and_back(world, before, after, switch_second):
    first = (int(world.now) // 60 + 1) * 60
    world.advance_to(first + 10)
    if before:
        world.put(**MINUTELY, protocol=before)
    by_cron = []
    for second in sorted([62, 122, 182, 242, switch_second]):
        world.advance_to(first + second, stride=10)
        if second == switch_second:
            world.put(**MINUTELY, protocol=after)
        elif ask(world, world.now):
            by_cron.append(first + second - 2)
    by_dueline = started_by_dueline(world)
    assert by_cron
    assert by_dueline
    assert sorted(by_cron + by_dueline) == [first + 60 * minute for minute in (1, 2, 3, 4)]
    states = {run.nominal_time: run.state for run in world.runs()}
    assert {states[time] for time in by_dueline} == {"queued"}
    assert {states.get(time) for time in by_cron} == {"succeeded" if before else None}


def test_a_paused_schedule_is_not_left_to_cron(world):
    world.put(**MINUTELY, paused=True)
    world.advance(62)
    assert not ask(world, world.now)


@pytest.mark.parametrize("stop_second", [1, 59])
def test_from_beat(world, tmp_path, monkeypatch, stop_second):
    first = (int(world.now) // 60 + 1) * 60
    world.advance_to(first + 10)
    app = Celery("shop", set_as_current=False)
    entry = crontab(app=app, nowfun=lambda: datetime.fromtimestamp(ORIGIN + world.now, UTC))
    app.conf.beat_schedule = {"job": {"task": "shop.job", "schedule": entry}}
    monkeypatch.setattr("dueline.definitions.importers.celery_beat.find_app", lambda _: app)
    table = Output(tmp_path, "celery", "shop:app").schedules["job"]
    world.put(**table, start=at(first + 150))

    by_beat, last_sent = [], entry.now()
    for second in (61, 120 + stop_second, 181, 241):
        world.advance_to(first + second, stride=10)
        if second < 180 and entry.is_due(last_sent).is_due:
            by_beat.append(int(world.now) // 60 * 60)
            last_sent = entry.now()
    by_dueline = sorted(run.nominal_time for run in world.runs())
    assert (by_beat, by_dueline) == ([first + 60, first + 120], [first + 180, first + 240])
