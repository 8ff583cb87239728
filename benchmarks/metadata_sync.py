"""What it costs to write a shard's metadata with every append, rather than every few seconds.

An append is one turn of the real invoker: it decodes a batch of due starts, applies the rules, and commits
with an fsync. No broker takes part. Between appends, and off the clock, the starts are confirmed and
completed. The two settings take turns, each run on a new store. TMPDIR chooses SQLite's disk.
"""

import argparse
import contextlib
import itertools
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg
from harness.private_postgres import private_postgres

from dueline.actors.invoker.backlog_sync import DEFAULT_SYNC_SECONDS
from dueline.actors.invoker.handler import Invoker
from dueline.actors.metrics import Metrics
from dueline.actors.runtime.handler import Arrival, Send, ShardGained
from dueline.actors.runtime.membership import Membership
from dueline.broker.topology import EXECUTOR_QUEUE, shard_queue
from dueline.broker.transport import Delivery, QueueDepth
from dueline.definitions.definition_reader import read_definition
from dueline.messages.commands import PutSchedule
from dueline.messages.events import Completed
from dueline.messages.internal import (
    Due,
    DueTime,
    Item,
    Marker,
    Published,
    Requested,
    StartOrder,
    decode_batch,
    encode_batch,
)
from dueline.messages.names import DEFAULT_NAMESPACE, schedule_key
from dueline.store.opening import open_store
from dueline.store.store import Store

_WARM_UP_APPENDS = 5


class Result(NamedTuple):
    append_seconds: float
    metadata_writes: float


class _NoSubscription:
    def ack(self, tags: Iterable[int]) -> None: ...

    async def pause(self) -> None: ...

    async def close(self) -> None: ...


class Shard:
    """One shard of every-second schedules, whose due times are fed in as fast as it takes them."""

    def __init__(self, store: Store, sync_seconds: float, schedule_count: int) -> None:
        self._metrics = Metrics()
        alone = Membership(store.leases, lambda _: QueueDepth(0, 1), "benchmark", "")
        self._invoker = Invoker(store, self._metrics, alone, sync_seconds=sync_seconds)
        # Put this long ago, so that the due times are past and the invoker's clock can be the real one.
        then = time.time() - 86_400
        self._invoker.take_turn([ShardGained(store.take_shard(0, "benchmark"))], then)
        definition = read_definition({"every": "1s"})
        names = {schedule_key(DEFAULT_NAMESPACE, f"job-{n}"): f"job-{n}" for n in range(schedule_count)}
        puts = [
            Requested(key, PutSchedule(schedule=name, definition={}), definition=definition)
            for key, name in names.items()
        ]
        self._invoker.take_turn(_delivered(puts), then)
        self._invoker.take_turn(_delivered([Marker(then)]), then)
        self._records = [schedule.record for schedule in store.schedules.load(list(names)).values()]
        self._cursors = itertools.count(self._records[0].cursor)

    def append(self) -> Result:
        cursor, now = next(self._cursors), time.time()
        starts = [DueTime(cursor + 1, cursor + 1, cursor)]
        batch = _delivered(
            [Due(r.key, r.revision, cursor, cursor + 1, cursor + 2, now, starts, []) for r in self._records]
        )
        writes_before, began = self._metadata_writes(), time.perf_counter()
        effects = self._invoker.take_turn(batch, now)
        result = Result(time.perf_counter() - began, self._metadata_writes() - writes_before)

        sent = (message for effect in effects if isinstance(effect, Send) for message in effect.messages)
        items = (i for m in sent if m.routing_key == EXECUTOR_QUEUE for i in decode_batch(m.body).items)
        orders = [item for item in items if isinstance(item, StartOrder)]
        if len(orders) != len(self._records):
            raise SystemExit(f"An append made {len(orders)} starts of {len(self._records)}.")
        self._finish(orders, now)
        return result

    def _finish(self, orders: Sequence[StartOrder], now: float) -> None:
        items: list[Item] = []
        for order in orders:
            items.append(Published(order.key, order.run_id, order.try_number, order.attempt, now))
            items.append(Requested(order.key, Completed(run_id=order.run_id, status="succeeded", time=now)))
        # At the append's own time, so that a periodic sync always falls on an append, and is timed.
        self._invoker.take_turn(_delivered(items), now)

    def _metadata_writes(self) -> float:
        return self._metrics.registry.get_sample_value("dueline_metadata_writes_total") or 0.0


def _delivered(items: Sequence[Item]) -> list[Arrival]:
    return [Delivery(shard_queue("invoker", 0), encode_batch(0, items), _NoSubscription(), 0)]


@contextlib.contextmanager
def new_store_url(postgres_url: str | None) -> Iterator[str]:
    if postgres_url is None:
        with tempfile.TemporaryDirectory(prefix="dueline-benchmark-") as directory:
            yield f"sqlite:///{directory}/dueline.db"
        return
    name = f"benchmark_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}".encode())
        try:
            yield urlsplit(postgres_url)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)".encode())


def run_once(postgres_url: str | None, sync_seconds: float, batch_size: int, seconds: float) -> Result:
    """The means, for one append."""
    with new_store_url(postgres_url) as url, contextlib.closing(open_store(url, shard_count=1)) as store:
        shard = Shard(store, sync_seconds, batch_size)
        for _ in range(_WARM_UP_APPENDS):
            shard.append()
        results, deadline = [shard.append()], time.monotonic() + seconds
        while time.monotonic() < deadline:
            results.append(shard.append())
    return Result(*(statistics.fmean(column) for column in zip(*results, strict=True)))


def compare(postgres_url: str | None, batch_size: int, runs: int, seconds: float) -> None:
    results: dict[float, list[Result]] = {0: [], DEFAULT_SYNC_SECONDS: []}
    for run in range(runs):
        for sync_seconds in sorted(results, reverse=run % 2 == 1):
            results[sync_seconds].append(run_once(postgres_url, sync_seconds, batch_size, seconds))
    print(f"{'PostgreSQL' if postgres_url else 'SQLite'}, {batch_size:,} starts an append")
    medians = []
    for sync_seconds, each in results.items():
        times = [result.append_seconds * 1_000 for result in each]
        writes = statistics.median(result.metadata_writes for result in each)
        medians.append(statistics.median(times))
        label = f"every {sync_seconds:g} s" if sync_seconds else "every append"
        print(
            f"  {label:<13} {medians[-1]:8.3f} ms ({min(times):.3f} to {max(times):.3f}), "
            f"{writes:.4f} metadata writes an append"
        )
    print(f"  The periodic sync changes an append's time by {medians[1] / medians[0] - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 500], help="starts an append")
    parser.add_argument("--runs", type=int, default=5, help="the median of this many is shown")
    parser.add_argument("--seconds", type=float, default=6, help="the length of a run")
    parser.add_argument(
        "--postgres", metavar="URL", help="a server on which to create databases; by default, a private one"
    )
    options = parser.parse_args()
    if min(*options.batches, options.runs) < 1:
        parser.error("--batches and --runs must be at least 1")
    with contextlib.nullcontext(options.postgres) if options.postgres else private_postgres() as server_url:
        for postgres_url, batch_size in itertools.product((None, server_url), options.batches):
            compare(postgres_url, batch_size, options.runs, options.seconds)


if __name__ == "__main__":
    main()
