"""Makes a real installation go wrong in each way that takes only seconds, in namespaces named for alerts."""

import time

from tests.support.plain_client import EVENTS, event_of

NAMESPACES = (
    *("publish_late", "slow_completions", "job_outlasts_interval", "backfill_holds_slot"),
    *("buffer_overruns", "failing_runs", "missed_runs", "deadlines_breached", "slow_pickup"),
)


def cause_trouble(client):
    def command(kind, namespace, **fields):
        return {"type": kind, "namespace": namespace, "schedule": "job", **fields}

    def put(namespace, **definition):
        client.ask(command("put_schedule", namespace, definition={"queue": namespace, **definition}))

    def trigger(namespace, times=1):
        client.ask([command("trigger", namespace)] * times)

    put("missed_runs", at="2020-01-01T00:00:00Z")

    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    client.channel.queue_declare("dueline.work.publish_late", durable=True, arguments=full)
    put("publish_late", every="1s", overlap="allow_all", catchup_window="10s")

    put(
        "job_outlasts_interval",
        every="1s",
        overlap="buffer_one",
        catchup_window="10s",
        heartbeat_timeout="1h",
    )
    client.claim(client.starts("job_outlasts_interval").take(), "held")
    put("deadlines_breached", every="1s", sla={"expected_end_time": "+1s"})

    put("backfill_holds_slot", every="1s", paused=True, heartbeat_timeout="1h")
    client.ask(command("backfill", "backfill_holds_slot", **{"from": 1_600_000_000, "to": 1_600_000_001}))
    client.claim(client.starts("backfill_holds_slot").take(), "held")
    client.ask(command("resume", "backfill_holds_slot"))

    put("buffer_overruns", overlap="buffer_all")
    trigger("buffer_overruns", 1_010)

    put("failing_runs")
    trigger("failing_runs")
    start = client.starts("failing_runs").take()
    for _ in ("once", "and a duplicate"):
        client.complete(start, "failed")

    client.send(b"not a message", exchange=EVENTS)

    # A run that is going on proves that the queue has a worker, who is full.
    busy = {"queue": "slow_pickup", "heartbeat_timeout": "1h"}
    client.put("busy", **busy)
    client.claim({"run_id": client.command("trigger", "busy")["run_id"], "try_number": 1}, "held")
    put("slow_pickup", every="1s")

    put("slow_completions", every="1s")
    starts = client.starts("slow_completions")
    for _ in ("once", "and again"):
        start, finished = starts.take(), time.time()
        client.until(lambda finished=finished: time.time() > finished + 3, what="the completion to be late")
        client.ask(event_of("completed", start, status="succeeded", time=finished), exchange=EVENTS)
