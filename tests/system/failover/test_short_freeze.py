"""A node that freezes within its lease keeps the events that it has prefetched for other nodes' shards."""

import itertools
import math
import signal
import time

from dueline.messages.names import schedule_key, shard_of
from dueline.messages.states import OPEN_STATES
from tests.support.plain_client import EVENTS, PlainClient, event_of
from tests.system.failover.fleet import ENDLESS_LEASE, SHARDS, name_of

COPIES = 12
ALLOWED_SECONDS = 5
# A start is held for up to 1 s before it is skipped for overlap.
VERDICT_SECONDS = 2
RETRY = {"tries": 2, "backoff": "100ms"}


def definitions_by_kind(due):
    return {
        "timeout": {"at": due, "timeout": ALLOWED_SECONDS, "retry": RETRY},
        "heartbeat": {"at": due, "heartbeat_timeout": ALLOWED_SECONDS, "retry": RETRY},
        "deadline": {"at": due, "sla": {"expected_end_time": f"+{ALLOWED_SECONDS}s"}},
        "overlap": {"at": [due, due + ALLOWED_SECONDS], "overlap": "skip"},
    }


def names_in(shards, kind):
    names = (f"{kind}-{number}" for number in itertools.count())
    return itertools.islice(
        (n for n in names if shard_of(schedule_key("default", n), SHARDS) in shards), COPIES
    )


def test_jobs_that_end_in_time_get_no_verdict_while_another_node_is_frozen(fleet):
    owner, frozen = fleet.start(2, ENDLESS_LEASE)
    shards = {n for n, (name, _) in fleet.await_shared_by(owner, frozen).items() if name == name_of(owner)}
    with PlainClient(fleet.broker_url) as client:
        client.put("declares-the-queue")
        starts, controls = client.starts(), client.controls()
        client.channel.confirm_delivery()
        due = math.ceil(time.time()) + 1
        kinds = definitions_by_kind(due)
        definitions = {name: each for kind, each in kinds.items() for name in names_in(shards, kind)}
        client.put_all(definitions)
        first_starts = [starts.take(schedule=name) for name in definitions]
        client.ask([event_of("started", start, claim="mine") for start in first_starts], exchange=EVENTS)
        last_timer = time.time() + ALLOWED_SECONDS

        frozen.send_signal(signal.SIGSTOP)
        try:
            # A message each, so that the broker shares them between the nodes.
            in_time = set()
            for start in sorted(first_starts, key=lambda start: start["schedule"]):
                client.send(
                    event_of("completed", start, status="succeeded", time=time.time()), exchange=EVENTS
                )
                if time.time() < due + ALLOWED_SECONDS:
                    in_time.add(start["schedule"])
            # Nothing should happen meanwhile, so there is no signal to wait for but the clock.
            client.until(lambda: time.time() > last_timer + VERDICT_SECONDS)
        finally:
            frozen.send_signal(signal.SIGCONT)

        answered = len(first_starts)

        def ledger_once_closed():
            nonlocal answered
            for start in starts.bodies()[answered:]:
                client.complete(start)
                answered += 1
            runs = client.ledger()
            has_all = len(runs) == len(definitions) + COPIES
            return has_all and not any(run["state"] in OPEN_STATES for run in runs) and runs

        def judged_deadlines():
            return sum(group["due"] for group in client.command("sla_report")["groups"])

        runs = client.until(ledger_once_closed, what="every run to close")
        client.until(lambda: judged_deadlines() == COPIES, what="every deadline to be judged")
        wrong = {
            "retried": [run for run in runs if run["try_number"] > 1],
            "not succeeded": [run for run in runs if run["state"] != "succeeded"],
            "terminated": [run for run in runs if controls.bodies(type="terminate", run_id=run["run_id"])],
            "alarmed": client.command("list_violations")["items"],
        }

    assert in_time, "the machine was too slow for any job to end in time"
    found = {what: sorted(in_time & {row["schedule"] for row in rows}) for what, rows in wrong.items()}
    assert found == {what: [] for what in wrong}
