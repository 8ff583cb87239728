"""The other users of a node, whom a heavy load must not disturb. Each has a process of its own."""

import asyncio
import contextlib
import functools
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from dueline.messages.names import schedule_key, shard_of
from dueline.sdk import Client, Context, DuelineError, Worker
from dueline.store.store import DEFAULT_SHARD_COUNT

from .arrivals import Arrival
from .consumer import Consumer
from .load import put_all, wait_until
from .remote import Remote, in_background

_NAMESPACE = "bystanders"
_HEARTBEAT_TIMEOUT_SECONDS = 10
_PAUSE_SECONDS = 0.1
_PATIENCE_SECONDS = 60


class Disturbance(NamedTuple):
    """What the bystanders noticed."""

    silence_seconds: float
    answer_seconds: float
    lost_jobs: int


def longest_silence(arrivals: Iterable[Arrival], names: Sequence[str], first: float, last: float) -> float:
    """Returns the longest time between `first` and `last` in which one of the schedules delivered nothing."""
    times = defaultdict(list)
    for arrival in arrivals:
        if first < arrival.arrival_time < last:
            times[arrival.schedule].append(arrival.arrival_time)
    return max(b - a for name in names for a, b in itertools.pairwise([first, *sorted(times[name]), last]))


def _one_in_each_shard(prefix: str) -> list[str]:
    names: dict[int, str] = {}
    candidates = (f"{prefix}-{number}" for number in itertools.count())
    while len(names) < DEFAULT_SHARD_COUNT:
        name = next(candidates)
        names.setdefault(shard_of(schedule_key(_NAMESPACE, name), DEFAULT_SHARD_COUNT), name)
    return list(names.values())


_REGULAR, _JOBS, _EDITED = map(_one_in_each_shard, ("regular", "job", "edited"))


class _Jobs:
    """An SDK worker whose jobs send heartbeats and never end by themselves."""

    def __init__(self, broker_url: str) -> None:
        self._running: set[str] = set()
        worker = Worker(broker_url, queues="jobs", concurrency=len(_JOBS))
        worker.task("job")(self._job)
        in_background(worker.run)

    def running(self) -> set[str]:
        return self._running.copy()

    async def _job(self, run: Context) -> None:
        self._running.add(run.schedule)
        try:
            await asyncio.Event().wait()
        finally:
            self._running.remove(run.schedule)


class _Commands:
    """A client that times a stream of changes and, beside it, a stream of queries."""

    def __init__(self, broker_url: str) -> None:
        self._client = Client(broker_url, namespace=_NAMESPACE, timeout_seconds=_PATIENCE_SECONDS)
        self._client.describe(_EDITED[0])
        self._slowest_seconds = {"change": 0.0, "query": 0.0}
        self._asked_at: dict[str, float] = {}

    def begin(self) -> None:
        def change(name: str) -> None:
            self._client.put_schedule(name, {"queue": "regular", "input": time.time()})

        in_background(functools.partial(self._repeat, "change", change))
        in_background(functools.partial(self._repeat, "query", self._client.describe))

    def slowest_seconds(self) -> float:
        """Returns the longest wait, counting those that have not ended."""
        waits = [time.monotonic() - asked for asked in self._asked_at.copy().values()]
        return max(*self._slowest_seconds.values(), *waits)

    def _repeat(self, kind: str, send: Callable[[str], object]) -> None:
        for name in itertools.cycle(_EDITED):
            self._asked_at[kind] = time.monotonic()
            try:
                send(name)
                seconds = time.monotonic() - self._asked_at[kind]
            except DuelineError:
                seconds = math.inf
            self._slowest_seconds[kind] = max(self._slowest_seconds[kind], seconds)
            del self._asked_at[kind]
            time.sleep(_PAUSE_SECONDS)


class Bystanders:
    """Each shard has a schedule that fires every second, a job with heartbeats, and a schedule to edit."""

    def __init__(self, client: Client, consumer: Consumer, jobs: Remote[_Jobs], commands: Remote[_Commands]):
        self._client, self._consumer, self._jobs, self._commands = client, consumer, jobs, commands
        self.began = math.nan

    def begin(self) -> None:
        """Begins to measure."""
        self.began = time.time()
        self._commands.call(_Commands.begin)

    def disturbance(self) -> Disturbance:
        """Returns the worst since `begin`. A job is lost if the ledger or its worker has ended it."""
        now = time.time()
        answer_seconds = self._commands.call(_Commands.slowest_seconds)
        silence_seconds = longest_silence(self._consumer.arrivals(), _REGULAR, self.began, now)
        in_the_ledger = {run.schedule for run in self._client.list_runs(state="running").items}
        healthy = in_the_ledger & self._jobs.call(_Jobs.running)
        return Disturbance(silence_seconds, answer_seconds, len(_JOBS) - len(healthy))


@contextlib.contextmanager
def bystanders(broker_url: str) -> Iterator[Bystanders]:
    """Gives them once every job is running."""
    job = {"queue": "jobs", "task": "job", "heartbeat_timeout": _HEARTBEAT_TIMEOUT_SECONDS}
    with Client(broker_url, namespace=_NAMESPACE, timeout_seconds=_PATIENCE_SECONDS) as client:
        put_all(client, dict.fromkeys(_JOBS, job) | {name: {"queue": "regular"} for name in _EDITED})
        with (
            Consumer(broker_url, "regular") as consumer,
            Remote(functools.partial(_Jobs, broker_url)) as jobs,
            Remote(functools.partial(_Commands, broker_url)) as commands,
        ):
            put_all(client, {name: {"every": "1s", "queue": "regular"} for name in _REGULAR})
            for name in _JOBS:
                client.trigger(name)
            if not wait_until(lambda: len(jobs.call(_Jobs.running)) == len(_JOBS), _PATIENCE_SECONDS):
                raise RuntimeError("the bystanders' jobs did not start")
            yield Bystanders(client, consumer, jobs, commands)
