"""What the deadline tests share. Times are seconds since the virtual clock's origin."""

import contextlib
import math
import sqlite3

from tests.support.world_clock import at

START = "START_TIME_BREACH"
END = "END_TIME_BREACH"


def sla(start=None, end=None, **steps):
    return {"expected_start_time": start, "expected_end_time": end, "steps": steps or None}


def leap_to(world, time):
    """In one stride, with the node up. For spans in which no timer matters."""
    world.advance_to(time, stride=math.inf)


def work(world, time, seconds=0, status="succeeded"):
    """Takes the newest start at that time, and ends it that much later."""
    world.advance_to(time)
    start = world.last_start()
    assert world.claim(start)
    world.advance(seconds)
    world.complete(start, status)
    return start


def ping(world, kind, schedule="job", **fields):
    """A watched job's event. Returns the reply's result."""
    times = {key: at(fields[key]) for key in ("time", "start_time") if key in fields}
    reply = world.report({"type": kind, "schedule": schedule, **fields, **times})
    assert reply.ok, reply
    return reply.result


def violations(world, schedule="job", **filters):
    """Oldest first, and a start before an end."""
    found = world.listing("list_violations", schedule, **filters)
    return sorted(found, key=lambda v: (v.nominal_time, v.step or "", v.violation_type == END))


def standing_violations(world, schedule="job"):
    """Each standing violation's nominal time, type and cause."""
    return [
        (v.nominal_time, v.violation_type, v.cause) for v in violations(world, schedule, state="standing")
    ]


def report(world, **query):
    return world.command("sla_report", query.pop("schedule", None), **query).groups


def totals(world, **query):
    """Each group's due, met and breached."""
    return {group.group: (group.due, group.met, group.breached) for group in report(world, **query)}


def sql(folder, statement):
    """Goes to the world's store behind the node's back."""
    with contextlib.closing(sqlite3.connect(folder / "world.db")) as connection, connection:
        return connection.execute(statement).fetchall()
