"""Queries through the SDK, against a short ledger and a long one."""

import contextlib
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from harness.consumer import Consumer
from harness.node_process import NodeProcess
from suite.lab import Lab
from suite.results import Figures

from dueline.definitions.definition_reader import read_definition
from dueline.messages.names import DEFAULT_NAMESPACE, format_run_id, schedule_key, shard_of
from dueline.rules.runs.effects import Transition
from dueline.rules.runs.model import Revision, Run, Schedule, ScheduleRecord, Try
from dueline.sdk import Client
from dueline.store.opening import open_store
from dueline.store.shard.writes import ShardWrite

# Both ledgers fill a page for each schedule, so that the answers are of one size.
_NAMES = [f"job-{number}" for number in range(50)]
_PAGE_ITEMS = 100
_SMALL_ROWS = len(_NAMES) * _PAGE_ITEMS
# The long history must be within the 30 days that are kept.
_PERIOD_SECONDS = 20
_TIMES_A_COMMIT = 1_000


def ledger(lab: Lab, _system: str) -> Iterator[Figures]:
    rows = {"small": _SMALL_ROWS, "large": max(lab.sized(5_000_000, 20_000), _SMALL_ROWS)}
    repeats = 5 if lab.is_quick else 100
    with contextlib.ExitStack() as stack:
        # The long one first, so that the short one has no time to grow.
        queries = {size: stack.enter_context(_served(lab, rows[size])) for size in ("large", "small")}
        for _ in range(lab.runs):
            figures: dict[str, float] = {f"{size}_rows": count for size, count in rows.items()}
            for name in queries["small"]:
                # In alternation, so that both meet the same noise.
                pairs = [[_milliseconds(queries[size][name]) for size in rows] for _ in range(repeats)]
                for size, times in zip(rows, zip(*pairs, strict=True), strict=True):
                    figures[f"{name}_{size}_ms"] = statistics.median(times)
            yield figures


def _milliseconds(query: Callable[[], bool]) -> float:
    began = time.perf_counter()
    if not query():
        raise RuntimeError("a query's answer did not match the ledger")
    return (time.perf_counter() - began) * 1_000


@contextlib.contextmanager
def _served(lab: Lab, rows: int) -> Iterator[dict[str, Callable[[], bool]]]:
    """Each query is about a schedule and a time taken at random, and says whether its answer is right."""
    last = int(time.time()) // _PERIOD_SECONDS * _PERIOD_SECONDS
    times = range(last - (rows // len(_NAMES) - 1) * _PERIOD_SECONDS, last + 1, _PERIOD_SECONDS)
    choose = random.Random(0).choice
    with lab.directory() as directory, lab.virtual_host() as url:
        _write_history(directory, times)
        with NodeProcess(url, directory), Client(url) as client:
            client.put_schedule("declares-the-queue", {})
            with Consumer(url):
                yield {
                    "describe": lambda: client.describe(choose(_NAMES)).info.action_count >= len(times),
                    "list_runs": lambda: len(client.list_runs().items) == _PAGE_ITEMS,
                    "list_runs_of_one": lambda: (
                        len(client.list_runs(schedule=choose(_NAMES)).items) == _PAGE_ITEMS
                    ),
                    "why": lambda: (
                        b"succeeded" in msgspec.json.encode(client.why(choose(_NAMES), choose(times)))
                    ),
                }


def _write_history(directory: Path, times: range) -> None:
    """In bulk, through the store's own fenced commits: really running them all would take half an hour."""
    definition = read_definition({"every": _PERIOD_SECONDS})
    revision = Revision(1, times[0] - 1, times[0] - 1, "active", 1, definition=definition)
    with contextlib.closing(open_store(f"sqlite:///{directory}/dueline.db")) as store:
        fences = [store.take_shard(shard, "benchmark") for shard in range(store.shard_count)]
        for at in range(0, len(times), _TIMES_A_COMMIT):
            some = times[at : at + _TIMES_A_COMMIT]
            writes = [ShardWrite(fence, some[-1]) for fence in fences]
            for key in (schedule_key(DEFAULT_NAMESPACE, name) for name in _NAMES):
                record = ScheduleRecord(
                    key,
                    revision=1,
                    definition_revision=1,
                    status="active",
                    cursor=some[-1],
                    next_time=some[-1] + _PERIOD_SECONDS,
                    action_count=at + len(some),
                )
                runs = {run.run_id: run for run in (_succeeded(key, time) for time in some)}
                transition = Transition(
                    Schedule(record, definition, {}),
                    ScheduleRecord(key),
                    runs=runs,
                    revisions=[] if at else [revision],
                )
                writes[shard_of(key, store.shard_count)].add_transition(transition)
            if store.commit(writes):
                raise RuntimeError("the history was not written")


def _succeeded(key: str, due: int) -> Run:
    return Run(
        run_id=format_run_id(key, due),
        nominal_time=due,
        suffix="",
        actual_time=float(due),
        desired_time=float(due),
        previous_nominal_time=due - _PERIOD_SECONDS,
        buffered_time=due + 0.002,
        policy="skip",
        state="succeeded",
        attempt=1,
        definition_revision=1,
        dispatch_time=due + 0.002,
        counted=True,
        close_time=due + 0.5,
        current_try=Try(sent_time=due + 0.01, start_time=due + 0.02, completion_time=due + 0.51),
    )
