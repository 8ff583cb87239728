"""A load of `fairness.py`: jobs that send logs as fast as the broker answers, and never hold back."""

import asyncio
import contextlib
import functools
import time
from collections import Counter

from harness.load import wait_until
from harness.remote import Remote

from dueline.broker import topology
from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import Outgoing
from dueline.messages.codec import CONTENT_TYPES, encode
from dueline.messages.logs import DEFAULT_LOG_BYTES, MAX_CHUNK_BYTES, LogChunk
from dueline.messages.names import format_run_id

from .heavy_loads import Outcome, Setting

# Of the patience. The full queue that a flood leaves takes longer to empty than the flood lasted.
_FLOOD_SHARE = 0.25
_LINE = "x" * 63 + "\n"
_LAST_LINE = "the last line\n"
_LINES_A_LIST = 1_000
_REFUSED_PAUSE_SECONDS = 0.05
_MIB = 1024 * 1024


def _run_id(job: int) -> str:
    return format_run_id(f"default/load-{job}", 1_600_000_000)


class _Senders:
    """Even jobs send the largest chunks. Odd ones send a chunk for each line, which costs the node most."""

    def __init__(self, broker_url: str) -> None:
        self._transport = AmqpTransport(broker_url)
        self._bytes = Counter[str]()

    def flood(self, jobs: int, seconds: float) -> Counter[str]:
        """Returns the bytes of output by the broker's answer."""

        async def together() -> None:
            await asyncio.gather(*(self._send(job, time.monotonic() + seconds) for job in range(jobs)))

        asyncio.run(together())
        return self._bytes

    async def _send(self, job: int, end_time: float) -> None:
        texts = [_LINE] * _LINES_A_LIST if job % 2 else [_LINE * (MAX_CHUNK_BYTES // len(_LINE))]
        session, run_id, offset = await self._transport.connect("log flood"), _run_id(job), 0

        async def send(chunks: list[LogChunk]) -> int:
            message = Outgoing(topology.LOGS, "", encode(chunks, "msgpack"), CONTENT_TYPES["msgpack"])
            size = sum(len(chunk.text) for chunk in chunks)
            while (outcome := (await session.publish([message], 60))[0].outcome) == "rejected":
                self._bytes[outcome] += size
                await asyncio.sleep(_REFUSED_PAUSE_SECONDS)
            if outcome != "confirmed":
                raise RuntimeError(f"the broker's answer to a chunk was {outcome}")
            self._bytes[outcome] += size
            return size

        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(session.close)
            await topology.declare_log_inbox(session)
            while time.monotonic() < end_time:
                offset += await send(
                    [LogChunk(run_id=run_id, offset=offset + n * len(t), text=t) for n, t in enumerate(texts)]
                )
            await send([LogChunk(run_id=run_id, offset=offset, text=_LAST_LINE, end=True)])


def log_flood(setting: Setting, size: int) -> Outcome:
    """Floods the node, waits until it has caught up, and reads every log back."""
    node, client = setting.node, setting.client
    with Remote(functools.partial(_Senders, node.broker_url)) as senders:
        setting.begin()
        began = time.monotonic()
        sent = senders.call(_Senders.flood, size, setting.patience_seconds * _FLOOD_SHARE)

    def have_all_ended() -> bool:
        asked = [{"type": "read_log", "run_id": _run_id(job), "last_bytes": 1} for job in range(size)]
        return all(isinstance(page, dict) and page["complete"] for page in client.send_changes(asked))

    wait_until(have_all_ended, setting.patience_seconds)
    seconds, whole = time.monotonic() - began, 0
    for job in range(size):
        parts = [part for page in client.iter_log(run_id=_run_id(job)) for part in page.parts]
        sizes = Counter[str]()
        for part in parts:
            sizes[part.kind] += part.size
        is_capped = sizes["text"] == min(sizes.total(), DEFAULT_LOG_BYTES)
        whole += is_capped and not sizes["missing"] and parts[-1].text.endswith(_LAST_LINE)
    stored_bytes = node.scrape().total("dueline_log_stored_bytes")
    details = (
        f"{sent['confirmed'] / _MIB:,.0f} MiB taken in {seconds:.1f} s, {sent['rejected'] / _MIB:,.0f} MiB "
        f"refused by the full queue, {stored_bytes / _MIB:,.0f} MiB stored; "
        f"{whole} of {size} logs have their head and tail"
    )
    return Outcome(whole == size, details)
