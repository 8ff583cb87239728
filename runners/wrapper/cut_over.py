"""Asks whether a due time is still another scheduler's to start, for `ping --only-if-watched`."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...broker.transport import Transport
from ...sdk.client.endpoint import Endpoint
from ...sdk.client.replies import Reply
from .event_sender import EventSender


class Answer(NamedTuple):
    is_started_by_dueline: bool
    run_id: str | None = None  # of the watched run, whose start the question has reported
    is_remembered: bool = False  # no node answered, so this is what one said last time


def ask_who_starts(
    transport: Callable[[], Transport | Endpoint], namespace: str, name: str, time: float, wait_seconds: float
) -> Answer:
    """Reports a start at `time`, and returns a node's answer. Without a node, the last answer holds."""
    marker = _marker_of(namespace, name)
    answered: Future[Reply | None] = Future()

    def ask() -> None:
        event = {"type": "started", "namespace": namespace, "schedule": name, "time": time}
        with suppress(Exception):  # the report of the run meets the same trouble, and names it
            asyncio.run(asyncio.wait_for(_send_question(event, transport(), answered), wait_seconds))
        if not answered.done():
            answered.set_result(None)

    # A thread can be left behind, and a name lookup that hangs cannot be cancelled.
    threading.Thread(target=ask, daemon=True).start()
    reply = None
    with suppress(TimeoutError):
        reply = answered.result(wait_seconds)
    if reply is None or not isinstance(reply.result, dict):
        return Answer(os.path.exists(marker), is_remembered=True)
    answer = Answer(bool(reply.result.get("started_by_dueline")), reply.result.get("run_id"))
    with suppress(OSError):
        if answer.is_started_by_dueline:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
        else:
            marker.unlink(missing_ok=True)
    return answer


async def _send_question(
    event: dict[str, object], transport: Transport | Endpoint, answered: Future[Reply | None]
) -> None:
    async with EventSender(transport, lambda _: None) as sender:
        await sender.send(event, answered.set_result)
        if answered.done() or await sender.has_listener():
            await asyncio.shield(asyncio.wrap_future(answered))


def _marker_of(namespace: str, name: str) -> Path:
    """Returns the file that exists while Dueline is known to start the schedule's job."""
    folder = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    digest = hashlib.sha256(f"{namespace}/{name}".encode(errors="replace")).hexdigest()
    return Path(folder, "dueline", "started-by-dueline", digest[:32])
