"""Measures the hand-written AMQP frames beside aio-pika, and beside aiormq, the layer under it.

Each use is measured alone, and then in a real node's burst. The clients alternate on one private RabbitMQ.
A figure is the median of the runs, with its range. CPU is that of the client's process, or of the node.
"""

import argparse
import asyncio
import functools
import gc
import math
import os
import signal
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar, get_args

import uvloop
from harness import library_session
from harness.library_session import Client, use_clients
from harness.load import await_count
from suite.lab import Lab
from suite.plan import DAY_SECONDS, lateness
from suite.trial import sleep_until, trial
from systems import node
from systems.catalogue import SYSTEMS

from dueline.broker import topology
from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import Delivery, Outgoing, Session, acknowledge

T = TypeVar("T")
Figures = dict[str, float]

_QUEUE = "default"
_BATCH = 500
_PREFETCH = 1_000
_START_BYTES = 200
_PATIENCE_SECONDS = 60


class Clients(NamedTuple):
    publisher: Client
    consumer: Client

    def __str__(self) -> str:
        return f"publishing by {self.publisher}, consuming by {self.consumer}"


_NODES = [
    Clients("frames", "frames"),
    Clients("aiormq", "frames"),
    Clients("frames", "aiormq"),
    Clients("aio-pika", "aio-pika"),
]


def alternating(choices: Sequence[T], runs: int) -> Iterator[T]:
    """Yields each choice once a run, in an order that is reversed every time."""
    for run in range(runs):
        yield from reversed(choices) if run % 2 else choices


def starts(count: int, queue: str) -> list[Outgoing]:
    """Returns messages with the properties and about the size of the executor's."""
    return [
        Outgoing(
            topology.STARTS,
            queue,
            os.urandom(_START_BYTES),
            "application/msgpack",
            type="start",
            message_id=(run_id := f"default/job-{number}@2030-01-01T00:00:00Z"),
            headers={"namespace": "default", "schedule": f"job-{number}", "run_id": run_id},
            priority=topology.REGULAR_PRIORITY,
        )
        for number in range(count)
    ]


async def publish(session: Session, messages: list[Outgoing]) -> None:
    outcomes = Counter[str]()
    for at in range(0, len(messages), _BATCH):
        receipts = await session.publish(messages[at : at + _BATCH], _PATIENCE_SECONDS)
        outcomes.update(receipt.outcome for receipt in receipts)
    if outcomes != Counter("confirmed" if m.routing_key == _QUEUE else "unroutable" for m in messages):
        raise RuntimeError(f"the receipts are wrong: {outcomes}")


async def consume(session: Session, count: int) -> None:
    received: list[Delivery] = []
    has_all = asyncio.Event()

    def receive(delivery: Delivery) -> None:
        received.append(delivery)
        if len(received) % _BATCH == 0 or len(received) == count:
            acknowledge(received[-_BATCH:])
        if len(received) == count:
            has_all.set()

    subscription = await session.subscribe(topology.work_queue(_QUEUE), receive, _PREFETCH)
    await asyncio.wait_for(has_all.wait(), _PATIENCE_SECONDS)
    await subscription.close()


async def measure_uses(url: str, client: Client, count: int) -> dict[str, Figures]:
    """Publishes starts, and a hundredth as many that are returned, and then consumes the starts."""
    use_clients(client, client)
    session = await AmqpTransport(url).connect("benchmark")
    await session.declare_exchange(topology.STARTS, "direct")
    await topology.declare_work_queue(session, _QUEUE)
    messages = starts(count, _QUEUE) + starts(count // 100, "absent")
    figures = {}
    for use, work, its_count in (
        ("Publishing", functools.partial(publish, session, messages), len(messages)),
        ("Consuming", functools.partial(consume, session, count), count),
    ):
        # Otherwise the clients that make more objects would pay for collections over the benchmark's own.
        gc.collect()
        gc.freeze()
        began, cpu_began = time.perf_counter(), time.process_time()
        await work()
        wall_seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
        figures[use] = {"wall µs": wall_seconds / its_count * 1e6, "CPU µs": cpu_seconds / its_count * 1e6}
    await session.close()
    use_clients("frames", "frames")
    return figures


def measure_burst(lab: Lab, clients: Clients, count: int) -> Figures:
    """Each completion is a message of its own, so that the node consumes as many as it publishes."""
    program = (library_session.__file__, *clients)
    start = functools.partial(node.start, worker="singly", program=program)
    SYSTEMS["variant"] = SYSTEMS["dueline-singly"]._replace(start=start)
    with trial(lab, "variant", count, DAY_SECONDS) as (running, plan, _):
        process = running.node
        assert process is not None
        sleep_until(plan.first - 0.2)
        before = process.scrape()
        await_count(lambda: running.receiver.progress().regular, count)
        if not await_count(lambda: process.scrape().total("schedule_runs_total"), count):
            raise RuntimeError(f"{clients}: not all runs were closed")
        after, last_seconds = process.scrape(), max(lateness(plan, running.receiver.arrivals(), range(1)))
    if last_seconds == math.inf:
        raise RuntimeError(f"{clients}: a start was lost")
    return {
        "last start ms": last_seconds * 1e3,
        "all closed ms": (after.time - plan.first) * 1e3,
        "CPU µs a run": after.cores_since(before) * (after.time - before.time) / count * 1e6,
    }


def show(results: dict[str, list[Figures]]) -> None:
    for label, runs in sorted(results.items()):
        columns = {name: [run[name] for run in runs] for name in runs[0]}
        shown = (
            f"{n} {statistics.median(v):,.0f} ({min(v):,.0f} to {max(v):,.0f})" for n, v in columns.items()
        )
        print(f"{label}: {', '.join(shown)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--size", type=int, default=10_000, help="messages in a run, and schedules in a burst"
    )
    parser.add_argument("--runs", type=int, default=3, help="of each use with each client")
    parser.add_argument("--bursts", type=int, default=3, help="of each kind of node")
    options = parser.parse_args()
    if options.size < 1:
        parser.error("--size must be at least 1")
    # The servers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(50_000, 20, 100)  # as in a node
    with Lab(lead_seconds=2) as lab:
        uses, bursts = defaultdict[str, list[Figures]](list), defaultdict[str, list[Figures]](list)
        for client in alternating(get_args(Client), options.runs):
            with lab.virtual_host() as url:
                for use, figures in uvloop.run(measure_uses(url, client, options.size)).items():
                    uses[f"{use} one message by {client}"].append(figures)
        show(uses)
        for clients in alternating(_NODES, options.bursts):
            bursts[f"A burst, {clients}"].append(figures := measure_burst(lab, clients, options.size))
            print(f"  {clients}: {[round(figure) for figure in figures.values()]}", flush=True)
        show(bursts)
        print(f"RabbitMQ {lab.versions.get('RabbitMQ')}")


if __name__ == "__main__":
    main()
