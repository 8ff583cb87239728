"""Each kind of late run raises the right violation once, on `dueline.alerts`."""

import contextlib
import math
import sqlite3
import time

from tests.support.plain_client import seconds

START, END = "START_TIME_BREACH", "END_TIME_BREACH"


def due_now():
    """An `at` that has just passed is due at once, and no later time can follow it."""
    return math.floor(time.time())


def alarms_until_now(client, alerts):
    """Waits for the alarm of one more violation, by when a repeat of an earlier one would show."""
    client.put("last", at=due_now(), sla={"expected_start_time": "+0.1s"})
    alerts.take(type="SLA_ALARM", schedule="last")
    return alerts.bodies(type="SLA_ALARM")


def standing(client, schedule):
    return client.command("list_violations", schedule, state="standing")["items"]


def with_deadline(client, schedule, prepare, deadline_key, **definition):
    """Puts a schedule until `prepare` gets its one run ready ahead of the deadline, however slow the machine.

    Returns the name of the schedule with which that worked.
    """
    for allowed_seconds in (3, 10, 30):
        name, due = f"{schedule}-{allowed_seconds}", due_now()
        prepare(name, {"at": due, "queue": name, "sla": {deadline_key: f"+{allowed_seconds}s"}, **definition})
        if time.time() < due + allowed_seconds:
            return name
    raise AssertionError(f"{schedule} was never ready before its deadline")


def test_a_deferred_a_queued_and_a_still_running_run(client):
    def defer(name, definition):
        client.put(name, queue=name)
        client.command("trigger", name)
        assert client.claim(client.starts(name).take(), "holder")
        client.put(name, **definition)
        client.until(lambda: client.ledger(name, state="deferred"))

    def queue(name, definition):
        client.put(name, **definition)
        client.until(lambda: client.ledger(name, state="queued"))

    def run(name, definition):
        client.put(name, **definition)
        assert client.claim(client.starts(name).take(), "mine")

    alerts = client.listen("dueline.alerts")
    cases = {
        with_deadline(client, "a", defer, "expected_start_time", overlap="buffer_one"): (
            START,
            "previous_run",
        ),
        with_deadline(client, "b", queue, "expected_start_time"): (START, "no_worker"),
        with_deadline(client, "c", run, "expected_end_time", heartbeat_timeout="1h"): (END, "job_slow"),
    }
    for name in cases:
        alerts.take(type="SLA_ALARM", schedule=name)

    alarms = alarms_until_now(client, alerts)
    for (name, expected), state in zip(cases.items(), ("deferred", "queued", "running"), strict=True):
        (alarm,) = (alarm for alarm in alarms if alarm["schedule"] == name)
        (late_run,) = (run for run in client.ledger(name) if not run["manual"])
        assert (alarm["violation_type"], alarm["cause"]) == expected
        assert (alarm["run_id"], late_run["state"]) == (late_run["run_id"], state)
        assert [violation["id"] for violation in standing(client, name)] == [alarm["id"]]


def test_a_run_that_was_never_created(node, client):
    """The store is read while the node is dead and the deadline has passed: it holds no run."""
    for lead_seconds in (2, 10, 30):
        name, due = f"job-{lead_seconds}", due_now() + lead_seconds
        client.put(name, at=due, sla={"expected_start_time": "+1s"})
        node.kill()
        if time.time() < due:
            break
        node.start()
    client.until(lambda: time.time() > due + 1, what="the deadline")
    with contextlib.closing(sqlite3.connect(node.store.removeprefix("sqlite:///"))) as store:
        assert store.execute("SELECT * FROM runs WHERE key = ?", (f"default/{name}",)).fetchall() == []

    node.start()
    alerts = client.listen("dueline.alerts")
    alarm = alerts.take(type="SLA_ALARM", schedule=name)

    assert (alarm["violation_type"], alarm["run_id"], alarm["cause"]) == (START, None, "scheduler_delay")
    assert seconds(alarm["expected_time"]) == due + 1
    client.until(lambda: client.ledger(name, state="queued"), what="the catch-up")
    assert [each for each in alarms_until_now(client, alerts) if each["schedule"] == name] == [alarm]
    assert [violation["id"] for violation in standing(client, name)] == [alarm["id"]]
