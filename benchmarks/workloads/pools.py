"""Daily schedules that are all due at one instant, and share a pool."""

import bisect
import contextlib
import time
from collections import Counter
from collections.abc import Iterator

from harness.consumer import Consumer
from harness.load import await_count, put_all, wait_until
from harness.node_process import NodeProcess
from harness.private_postgres import private_postgres
from suite.lab import Lab
from suite.results import Figures
from suite.trial import instant_after_puts, sleep_until
from systems.node import PATIENCE_SECONDS, fresh_node

from dueline.sdk import Client

_POOL = "shared"
_SLOTS = 100
_STARTS_A_SECOND = 100


def pool(lab: Lab, system: str) -> Iterator[Figures]:
    count = lab.sized(10_000, 300)
    for _ in lab.rounds():
        with fresh_node(lab, postgres=system == "dueline-postgres") as (node, client):
            client.put_pool(_POOL, {"slots": _SLOTS})
            due = _put_due_together(lab, client, count)
            with lab.profiling(node.pid), Consumer(node.broker_url, completions="singly") as consumer:
                sleep_until(due)
                times = _arrival_times(consumer, count)
        yield {"starts_per_second": len(times) / (times[-1] - due), "lost": count - len(times)}


def pool_backlog(lab: Lab, system: str) -> Iterator[Figures]:
    """Opens the pool once all its starts wait, so that the first grants have the most waiters."""
    count = lab.sized(10_000, 1_000)
    for _ in lab.rounds():
        with fresh_node(lab, postgres=system == "dueline-postgres") as (node, client):
            client.put_pool(_POOL, {"slots": 0})
            sleep_until(_put_due_together(lab, client, count))
            await_count(lambda: sum(each.waiting for each in client.list_pools()), count)
            with lab.profiling(node.pid), Consumer(node.broker_url, completions="singly") as consumer:
                client.put_pool(_POOL, {"slots": _SLOTS})
                times = _arrival_times(consumer, count)
        fifth = count // 5
        yield {
            "first_fifth_ms_a_grant": (times[fifth] - times[0]) / fifth * 1_000,
            "last_fifth_ms_a_grant": (times[-1] - times[-1 - fifth]) / fifth * 1_000,
            "lost": count - len(times),
        }


def pool_rate(lab: Lab, system: str) -> Iterator[Figures]:
    count = lab.sized(2_000, 300)
    for _ in lab.rounds():
        with _two_nodes(lab) as (broker_url, client):
            client.put_pool(_POOL, {"rate": f"{_STARTS_A_SECOND}/s"})
            due = _put_due_together(lab, client, count)
            with Consumer(broker_url, completions="singly") as consumer:
                sleep_until(due)
                times = _arrival_times(consumer, count)
        rate = (len(times) - 1) / (times[-1] - times[0])
        yield {
            "starts_per_second": rate,
            "error_percent": abs(rate / _STARTS_A_SECOND - 1) * 100,
            "most_in_a_second": max(bisect.bisect_left(times, at + 1) - n for n, at in enumerate(times)),
            "lost": count - len(times),
        }


def _put_due_together(lab: Lab, client: Client, count: int) -> int:
    """Puts the schedules, and returns their instant."""
    due = instant_after_puts(lab, count)
    definition = {"every": "1d", "offset": due % 86_400, "pool": _POOL}
    put_all(client, {f"job-{n}": definition for n in range(count)})
    if time.time() > due - 1:
        raise RuntimeError("the puts ran into the due time; try a longer --lead")
    return due


def _arrival_times(consumer: Consumer, count: int) -> list[float]:
    await_count(lambda: consumer.progress().regular, count)
    return sorted(arrival.arrival_time for arrival in consumer.arrivals())


@contextlib.contextmanager
def _two_nodes(lab: Lab) -> Iterator[tuple[str, Client]]:
    """Yields the broker's URL and a client, once two nodes on PostgreSQL have half of the shards each."""
    with contextlib.ExitStack() as stack:
        store_url, url = stack.enter_context(private_postgres()), stack.enter_context(lab.virtual_host())
        for _ in range(2):
            stack.enter_context(NodeProcess(url, stack.enter_context(lab.directory()), "--store", store_url))
        client = stack.enter_context(Client(url, timeout_seconds=PATIENCE_SECONDS))

        def is_balanced() -> bool:
            counts = Counter(shard.owner for shard in client.shards())
            return None not in counts and len(counts) == 2 and len(set(counts.values())) == 1

        if not wait_until(is_balanced, PATIENCE_SECONDS):
            raise RuntimeError("the nodes did not share the shards")
        yield url, client
