"""A store that the first release wrote opens whole, and its work goes on.

first_release/write_store.py says what is in it.
"""

import contextlib
import json
import sqlite3
from pathlib import Path

import psycopg
import pytest

from dueline.broker.transport import Outgoing
from dueline.messages.states import STATES
from tests.rules.sla.helpers import END, standing_violations
from tests.support.world import World
from tests.support.world_clock import at

FOLDER = Path(__file__).with_name("first_release")
RECORDED = json.loads((FOLDER / "recorded.json").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def world(request, tmp_path):
    """Today's code on that store, at the moment when the first release stopped."""
    script = (FOLDER / f"{request.param}.sql").read_text()
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path}/store.db"
        with contextlib.closing(sqlite3.connect(tmp_path / "store.db")) as connection:
            connection.executescript(script)
    else:
        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url) as connection:
            connection.execute(script)
    with World(tmp_path, start=RECORDED["time"], store_url=url) as world:
        yield world


def known_part(value, like):
    """Leaves out the fields that later releases have added."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: known_part(value[key], like[key]) for key in like if key in value}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return [known_part(*pair) for pair in zip(value, like, strict=True)]
    return value


def test_every_query_is_answered_as_the_first_release_answered_it(world):
    assert {run.state for run in world.runs(None)} == set(STATES)
    for answer in RECORDED["answers"]:
        assert known_part(world.request(answer["query"], encoding="json"), answer["reply"]) == answer["reply"]
    assert all(world.command("why", None, run_id=run.run_id).explanation for run in world.runs(None))
    assert world.command("why", "report", time="2030-01-07T00:05:00Z").outcome == "paused"
    assert world.store.levels.required().level == 1


def test_its_outbox_and_queues_are_emptied_and_its_open_runs_go_on(world):
    for message in RECORDED["queued"]:
        body, queue = bytes.fromhex(message["hex"]), message["queue"]
        world.broker.publish(Outgoing("", queue, body, message["content_type"], type=message["type"]))
    world.advance(15)
    assert [notice.error for notice in world.notices("run.failed")] == ["disk full"]
    assert [notice.schedule for notice in world.notices("sla.alarm")] == ["watched"]
    assert world.runs("finished-meanwhile")[0].result == "in the queue"

    for _ in range(4):
        for run in world.runs(None, state=["queued", "running"]):
            world.complete(run)
        world.advance(20)
    expected = {
        "running": ["succeeded", "succeeded", "skipped"],
        "dispatching": ["succeeded", "succeeded"],
        "retrying": ["succeeded"],
        "buffered": ["succeeded", "skipped"],
        "backfilled": ["succeeded"] * 3,
    }
    ends = {name: [run.state for run in world.runs(name) if run.manual] for name in expected}
    assert ends == expected
    assert world.runs("retrying")[0].try_number == 2
    assert world.dead_letters() == []


def test_its_schedules_go_on_firing_and_its_deadlines_are_still_judged(world):
    earlier = standing_violations(world, "report")
    world.advance_to(661)
    (start,) = world.starts("report")
    assert (start.nominal_time, start.input, start.last_result) == (660, {"region": "üs"}, {"minute": 10})
    world.claim(start)
    world.advance_to(715)
    assert earlier == [(120, END, "job_slow")]
    assert standing_violations(world, "report") == [*earlier, (660, END, "job_slow")]


def test_doctor_finds_the_failure_that_it_left_and_the_janitor_notes_it(world):
    (failed,) = world.runs("unannounced")
    diagnosis = world.command("doctor", failed.schedule, since=at(world.now))
    assert [each.schedules[0].run_id for each in diagnosis.findings if each.code == "failing_runs"] == [
        failed.run_id
    ]
    world.advance(61)
    assert failed.run_id in [each.trouble.run_id for each in world.store.troubles.notes_after(None, 100)]
