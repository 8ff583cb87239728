"""After `kill -9`, each due time still has exactly one outcome."""

import math
import time
from collections import Counter, defaultdict

from tests.support.plain_client import PREFETCH, seconds
from tests.system.end_to_end.helpers import due_times, fresh_start, stay_down

OPEN_STATES = ["buffered", "deferred", "dispatching", "queued", "running", "retrying"]
MIX = [
    {"overlap": "skip"},
    {"overlap": "buffer_one"},
    {"overlap": "buffer_all"},
    {"overlap": "allow_all"},
    # This one leaves range rows after an outage.
    {"overlap": "allow_all", "catchup": "latest"},
]


def receive_more(client, starts, count):
    target = len(starts.received) + count
    client.until(lambda: len(starts.received) >= target, what=f"{count} more starts")


def has_open_runs(client, schedule=None, **filters):
    return bool(client.command("list_runs", schedule, state=OPEN_STATES, limit=1, **filters)["items"])


def test_kills_under_load_leave_one_outcome_for_each_due_time(node, client):
    schedules = {f"job-{number}": {"every": "1s", **MIX[number % len(MIX)]} for number in range(250)}
    client.put_all(schedules)
    first = math.ceil(time.time())
    starts = client.work()

    # The counts are not whole seconds' worth, so the kills land amid starts and completions.
    for count, outage_seconds in ((300, 0), (380, 3), (120, 0)):
        receive_more(client, starts, count)
        stay_down(client, node, outage_seconds)
    last = math.ceil(time.time())
    client.until(
        lambda: {run["schedule"] for run in client.ledger(since=last + 1)} == schedules.keys(),
        what="every schedule to catch up",
        pause_seconds=0.2,
    )
    client.until(lambda: not has_open_runs(client, until=last), what="runs to close", pause_seconds=0.2)
    client.ask([{"type": "pause", "schedule": name} for name in schedules])
    client.until(lambda: not has_open_runs(client), what="the last runs to close", pause_seconds=0.2)

    ledger = client.ledger()
    times = defaultdict(list)
    for run in ledger:
        times[run["schedule"]] += due_times(run)
    assert times.keys() == schedules.keys()
    for name, recorded in times.items():
        assert recorded == list(range(min(first, recorded[0]), max(last, recorded[-1]) + 1)), name
    assert any(run["count"] > 1 for run in ledger)

    ran = {run["run_id"] for run in ledger if run["state"] == "succeeded"}
    assert {start["run_id"] for start in starts.bodies()} == ran
    for run in ledger:
        definition = schedules[run["schedule"]]
        if run["state"] != "succeeded" and seconds(run["nominal_time"]) <= last:
            may_skip = definition["overlap"] in ("skip", "buffer_one") or "catchup" in definition
            assert may_skip and run["reason"] in ("overlap", "coalesced"), run


def test_a_backfill_survives_a_kill_while_a_regular_schedule_goes_on(node, client):
    client.put("history", every="1s", overlap="allow_all", paused=True)
    client.put("regular", every="1s", overlap="allow_all")
    starts = client.work()
    span = range(1_600_000_000, 1_600_005_000)
    backfill = {"from": span[0], "to": span[-1], "request_id": "once"}
    accepted = client.command("backfill", "history", **backfill)

    receive_more(client, starts, 200)
    node.kill()
    ready = client.channel.queue_declare("dueline.work.default", passive=True).method.message_count
    assert len(starts.received) + PREFETCH + ready < len(span), "the kill came too late to prove anything"
    node.start()
    assert client.command("backfill", "history", **backfill) == accepted
    client.until(
        lambda: not client.describe("history")["backfills"] and not has_open_runs(client, "history"),
        what="the backfill",
        pause_seconds=0.2,
    )

    history = client.ledger("history")
    assert [seconds(run["nominal_time"]) for run in history] == list(span)
    assert Counter((run["state"], run["manual"]) for run in history) == {("succeeded", True): len(span)}
    delivered = {start["run_id"] for start in starts.bodies(schedule="history")}
    assert delivered == {run["run_id"] for run in history}

    newest = int(seconds(fresh_start(starts, "regular")["nominal_time"]))
    client.until(lambda: not has_open_runs(client, "regular", until=newest))
    regular = client.ledger("regular", until=newest)
    times = [time for run in regular for time in due_times(run)]
    assert times == list(range(times[0], newest + 1))
    assert {run["state"] for run in regular} == {"succeeded"}
