"""The loads of `fairness.py`. Each sets itself up, calls `begin`, and says whether its own work was done."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import aio_pika
import msgspec
from harness.bystanders import longest_silence
from harness.consumer import Consumer
from harness.load import put_all, wait_until
from harness.node_process import NodeProcess

from dueline.broker import topology
from dueline.definitions.definition_reader import read_definition
from dueline.messages.limits import MAX_PAGE_ITEMS
from dueline.messages.names import DEFAULT_NAMESPACE, schedule_key, shard_of
from dueline.rules.runs.effects import Transition
from dueline.rules.runs.model import MAX_WAITING_STARTS, Revision, Schedule, ScheduleRecord
from dueline.sdk import Client
from dueline.store.opening import open_store
from dueline.store.shard.writes import ShardWrite

MAX_SILENCE_SECONDS = 4
_MAX_CATCH_UP_SECONDS = 30
_OUTAGE_MINUTES = 24 * 60
# A run, a range of skipped times, a range of dropped ones, and the minutes that pass during the benchmark.
_MAX_ROWS_A_SCHEDULE = 10
_BACKFILLS = 8
_FIRST_BACKFILLED_TIME = 1_600_000_000
_LARGE_INPUT = "x" * 250_000
_DAY_KINDS_SECONDS = 30
_SCRAPE_SECONDS = 0.5


class Setting(NamedTuple):
    """What a load works with. The consumer completes every start of the default queue at once."""

    node: NodeProcess
    store_url: str
    client: Client
    consumer: Consumer
    patience_seconds: float
    begin: Callable[[], None]


class Outcome(NamedTuple):
    is_done: bool
    details: str


def outage(setting: Setting, size: int, overlap: str) -> Outcome:
    """Restarts the node on minutely schedules whose cursors are a day old."""
    node = setting.node
    node.__exit__()
    cursor = (int(time.time()) // 60 - _OUTAGE_MINUTES) * 60
    _store_schedules(setting.store_url, size, {"cron": "* * * * *", "overlap": overlap}, cursor)
    node.__enter__()
    setting.begin()
    began = time.time()
    while True:
        time.sleep(_SCRAPE_SECONDS)
        scrape = node.scrape()
        due = size * ((int(scrape.time) - cursor) // 60)
        closed, skipped, overruns = (
            int(scrape.total_where(f"schedule_{name}_total", namespace=DEFAULT_NAMESPACE))
            for name in ("runs", "overlap_skipped", "buffer_overruns")
        )
        seconds = scrape.time - began
        if closed >= due or seconds > setting.patience_seconds:
            break
    started = setting.consumer.progress().regular
    rows = sum(1 for _ in setting.client.iter_runs(schedule="load-0", limit=MAX_PAGE_ITEMS))
    details = (
        f"{closed:,} of {due:,} times closed in {seconds:.1f} s: {started:,} started, {skipped:,} skipped, "
        f"{overruns:,} overruns; {scrape.total('dueline_commit_rows_sum'):,.0f} rows written, "
        f"{rows:,} in the first schedule's ledger"
    )
    if overlap != "skip":
        return Outcome(started >= size, details)
    counts_agree = (
        closed == due == started + skipped + overruns
        and skipped >= size * (MAX_WAITING_STARTS - 1)
        and overruns >= size * (_OUTAGE_MINUTES - MAX_WAITING_STARTS)
    )
    is_quick = seconds <= _MAX_CATCH_UP_SECONDS and rows <= _MAX_ROWS_A_SCHEDULE
    return Outcome(counts_agree and is_quick, details)


def backfills(setting: Setting, size: int) -> Outcome:
    """Backfills eight `allow_all` schedules that have a large input."""
    names = _names(_BACKFILLS)
    definition = {"every": "1s", "overlap": "allow_all", "paused": True, "input": _LARGE_INPUT}
    put_all(setting.client, dict.fromkeys(names, definition))
    setting.begin()
    started = _backfill(setting, names, size)
    return Outcome(started == size * len(names), f"{started:,} of {size * len(names):,} runs started")


def list_runs(setting: Setting, size: int) -> Outcome:
    """Sends one list of queries that each ask for a full page of the ledger."""
    setting.client.put_schedule("history", {"every": "1s", "overlap": "allow_all", "paused": True})
    if _backfill(setting, ["history"], MAX_PAGE_ITEMS) < MAX_PAGE_ITEMS:
        raise RuntimeError("the ledger was not filled")
    codes = _send_list(setting, [{"type": "list_runs", "limit": MAX_PAGE_ITEMS}] * size)
    return Outcome(codes["ok"] + codes["too_large"] == size, _tally(codes))


def describes(setting: Setting, size: int) -> Outcome:
    """Sends one list of queries about a schedule that has a large input."""
    setting.client.put_schedule("large", {"cron": "@yearly", "input": _LARGE_INPUT})
    codes = _send_list(setting, [{"type": "describe", "schedule": "large"}] * size)
    return Outcome(codes["ok"] + codes["too_large"] == size, _tally(codes))


def new_queues(setting: Setting, size: int) -> Outcome:
    """Sends one list of puts that each name a queue of their own."""
    puts = [{"type": "put_schedule", "schedule": n, "definition": {"queue": n}} for n in _names(size)]
    codes = _send_list(setting, puts)
    return Outcome(codes["ok"] == size, _tally(codes))


def day_kinds(setting: Setting, size: int) -> Outcome:
    """Runs every-second schedules for which each date of the year is a kind of day of its own."""
    # The skipped seconds are half a day away, so that these schedules are never silent either.
    hour = (time.gmtime().tm_hour + 12) % 24

    def definition(number: int) -> dict[str, object]:
        minute = {"hour": hour, "minute": number % 60}
        by_day = [{**minute, "second": day, "day_of_month": day} for day in range(1, 32)]
        by_month = [{**minute, "second": 40 + month, "month": month} for month in range(1, 13)]
        return {"every": "1s", "start": number, "skip": by_day + by_month}

    names = _names(size)
    setting.begin()
    put_all(setting.client, {name: definition(number) for number, name in enumerate(names)})
    first = time.time()
    time.sleep(min(_DAY_KINDS_SECONDS, setting.patience_seconds))
    last = time.time()
    silence = longest_silence(setting.consumer.arrivals(), names, first, last)
    return Outcome(silence < MAX_SILENCE_SECONDS, f"their own longest silence is {silence:.1f} s")


def _names(count: int) -> list[str]:
    return [f"load-{number}" for number in range(count)]


def _store_schedules(store_url: str, count: int, written: Mapping[str, object], cursor: int) -> None:
    """Writes minutely schedules as a node that stopped at `cursor` would have left them."""
    definition = read_definition(written)
    revision = Revision(1, cursor, cursor, "active", 1, definition=definition)
    with contextlib.closing(open_store(store_url)) as store:
        writes = [ShardWrite(store.take_shard(n, "benchmark"), cursor) for n in range(store.shard_count)]
        for key in (schedule_key(DEFAULT_NAMESPACE, name) for name in _names(count)):
            record = ScheduleRecord(
                key, revision=1, definition_revision=1, status="active", cursor=cursor, next_time=cursor + 60
            )
            transition = Transition(
                Schedule(record, definition, {}), ScheduleRecord(key), revisions=[revision]
            )
            writes[shard_of(key, store.shard_count)].add_transition(transition)
        if store.commit(writes):
            raise RuntimeError("the schedules were not written")


def _backfill(setting: Setting, names: Sequence[str], times: int) -> int:
    """Returns how many runs started before the patience ran out."""
    for name in names:
        setting.client.backfill(name, _FIRST_BACKFILLED_TIME, _FIRST_BACKFILLED_TIME + times - 1)

    def have_all_started() -> bool:
        setting.node.peak_rss_mebibytes()  # raises if the node is gone
        return setting.consumer.progress().manual >= times * len(names)

    wait_until(have_all_started, setting.patience_seconds)
    return setting.consumer.progress().manual


class _Error(msgspec.Struct):
    code: str


class _Reply(msgspec.Struct):
    error: _Error | None = None


def _send_list(setting: Setting, commands: Sequence[Mapping[str, object]]) -> Counter[str]:
    """Counts the replies by their code. The SDK would divide the list, and repeat what is slow."""

    async def ask() -> bytes:
        async with await aio_pika.connect(setting.node.broker_url) as connection:
            channel = await connection.channel()
            replies = await channel.declare_queue(exclusive=True)
            exchange = await channel.get_exchange(topology.COMMANDS)
            body = msgspec.msgpack.encode(commands)
            setting.begin()
            await exchange.publish(
                aio_pika.Message(body, content_type="application/msgpack", reply_to=replies.name), ""
            )
            async with asyncio.timeout(setting.patience_seconds):
                while (reply := await replies.get(no_ack=True, fail=False)) is None:
                    setting.node.peak_rss_mebibytes()  # raises if the node is gone
                    await asyncio.sleep(0.1)
            return reply.body

    try:
        answer = msgspec.msgpack.decode(asyncio.run(ask()), type=list[_Reply] | _Reply)
    except TimeoutError:
        return Counter()
    replies = answer if isinstance(answer, list) else [answer]
    return Counter(reply.error.code if reply.error else "ok" for reply in replies)


def _tally(codes: Counter[str]) -> str:
    return "replies: " + (", ".join(f"{count:,} {code}" for code, count in codes.most_common()) or "none")
