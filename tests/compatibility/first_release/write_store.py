"""Writes the stores in this folder, with the first release's own actors on its virtual clock.

They are written once and never changed. This is how:

    PYTHONPATH=build/releases/c615a13 .venv/bin/python tests/compatibility/first_release/write_store.py

`DIALECT.sql` is the store. `recorded.json` has what that release answered to queries when it stopped, and
the messages that it left in its queues.
"""

import contextlib
import json
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from dueline.broker import topology
from dueline.messages.states import STATES
from dueline.store.migrations import SCHEMA_VERSION
from tests.support.postgres import PrivatePostgres
from tests.support.world import World

HERE = Path(__file__).parent
END = 610
LONG = {"heartbeat_timeout": "1h"}


def started(world, schedule, **definition):
    world.put(schedule, **definition)
    world.trigger(schedule)
    start = world.last_start()
    assert start.schedule == schedule and world.claim(start, worker="worker-1")
    return start


def close_runs(world):
    world.complete(started(world, "failed", pause_on_failure=True), "failed", error="no such table")
    for status in ("cancelled", "terminated"):
        start = started(world, status)
        world.command("cancel_run", None, run_id=start.run_id, terminate=status == "terminated")
        world.complete(start, status)
    started(world, "timed-out", timeout="20s")
    started(world, "lost", heartbeat_timeout="20s")
    world.complete(started(world, "deleted"), result={"rows": 3})
    world.command("delete_schedule", "deleted", note="not needed")
    world.put("sent", protocol="send", at="2030-01-07T00:01:00Z")
    world.put("missed", at="2030-01-07T00:01:00Z", catchup_window="10s", claims=True, queue="nobody")
    world.put("watched", protocol="watch", cron="*/5 * * * *", sla={"expected_end_time": "+5s"})


def live_through_eras(world):
    """One schedule is edited, paused and resumed. It meets some deadlines and misses one."""
    sla = {"expected_start_time": "+10s", "expected_end_time": "+30s"}
    definition = {"cron": "* * * * *", "timezone": "Europe/Berlin", "labels": {"team": "data"}, "sla": sla}
    world.put("report", **definition, input={"region": "eu"})
    for minute in range(1, 11):
        world.advance_to(minute * 60 + 1)
        start = world.starts("report")[-1]
        if start.nominal_time == minute * 60:
            world.claim(start)
            world.advance(40 if minute == 2 else 2)
            world.complete(start, result={"minute": minute})
        if minute == 3:
            world.put("report", **definition, input={"region": "üs"})
        elif minute == 4:
            world.command("pause", "report", note="for the move")
        elif minute == 6:
            world.command("resume", "report")


def leave_work_open(world):
    world.heartbeat(started(world, "running", overlap="buffer_all", **LONG), progress={"done": 0.5})
    world.trigger("running")
    world.trigger("running", overlap="skip")
    world.complete(started(world, "retrying", retry={"tries": 2, "backoff": "30s"}), "failed", error="reset")
    world.put("backfilled", every="1m", end="2030-01-07T00:05:00Z")
    world.backfill(60, 180, "backfilled", overlap="buffer_all")
    finished = started(world, "finished-meanwhile", **LONG)
    # From here on the broker takes no notice, the executor hears nothing, and no event is read.
    world.broker.queues[topology.NOTICES].refuse()
    world.advance_to(END)
    world.complete(started(world, "unannounced"), "failed", error="disk full")
    started(world, "buffered", backend="v1", **LONG)
    world.trigger("buffered")
    world.queue("executor").hold()
    world.put("dispatching", overlap="buffer_all")
    world.trigger("dispatching")
    world.trigger("dispatching")
    world.queue("callback").hold()
    world.complete(finished, result="in the queue")


def answers(world):
    queries = [{"type": kind, "limit": 1_000} for kind in ("list_schedules", "list_runs", "list_violations")]
    queries.append({"type": "sla_report"})
    queries += [{"type": "describe", "schedule": each.schedule} for each in world.listing("list_schedules")]
    return [{"query": query, "reply": world.request(query, encoding="json")} for query in queries]


def left_in_queues(world):
    return [
        {"queue": name, "content_type": message.content_type, "type": message.type, "hex": message.body.hex()}
        for name in (topology.EXECUTOR_QUEUE, topology.CALLBACK_QUEUE)
        for _, _, message in world.broker.queues[name].entries
    ]


def write(url):
    with World(HERE, store_url=url) as world:
        close_runs(world)
        live_through_eras(world)
        leave_work_open(world)
        states = {run.state for run in world.runs(None)}
        assert states == set(STATES), set(STATES) - states
        seen = answers(world)
        world.stop()
        return {"time": world.now, "answers": seen, "queued": left_in_queues(world)}


def write_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        recorded = write(f"sqlite:///{folder}/store.db")
        with contextlib.closing(sqlite3.connect(f"{folder}/store.db")) as connection:
            (HERE / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n")
    return recorded


def write_postgres():
    with PrivatePostgres() as server:
        recorded = write(server.url())
        command = [server.programs / "pg_dump", "--inserts", "--no-owner", server.url()]
        lines = subprocess.check_output(command, text=True).splitlines()
    # The settings and psql's own commands differ between versions of PostgreSQL.
    kept = [line for line in lines if line and not line.startswith(("--", "\\", "SET "))]
    (HERE / "postgres.sql").write_text("\n".join(kept) + "\n")
    return recorded


if __name__ == "__main__":
    assert SCHEMA_VERSION == 1, "this must run on the first release's code"
    recorded = write_sqlite()
    assert write_postgres() == recorded
    (HERE / "recorded.json").write_text(json.dumps(recorded) + "\n")
