"""Calls an outside monitor's URL while schedules are being started, so that its silence raises the alarm."""

import asyncio
import contextlib
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Literal

import structlog
from prometheus_client import Counter

from ..messages.errors import Refusal
from ..messages.names import name_of
from ..runners.outside_http import Address, call, read_address, safe_cause
from ..store.database import StoreError
from ..store.store import Store

Outcome = Literal["sent", "failed", "withheld"]

MIN_EVERY_SECONDS = 1.0
_RETRY_SECONDS = 5.0
# Far beyond a burst or an ordinary takeover.
_OVERDUE_SECONDS = 60.0
_CURSORS_A_SHARD = 8

log = structlog.get_logger()


def read_heartbeat_url(url: str) -> Address:
    try:
        return read_address(url.strip())
    except ValueError:
        raise Refusal("expected an http(s):// address; it is not shown, since it may hold a secret") from None


def why_stalled(store: Store, now: float) -> str | None:
    """Names a due time that no node has taken up. A long catch-up keeps its cursor in the past on purpose.

    It looks at every shard, so that a healthy node's calls do not hide another that is stuck with its lease.
    """
    for shard in range(store.shard_count):
        for cursor in store.schedules.cursors_due(shard, now - _OVERDUE_SECONDS, _CURSORS_A_SHARD):
            schedule = store.schedules.load([cursor.key]).get(cursor.key)
            if schedule and not schedule.record.catch_up_overflows:
                return f"{name_of(cursor.key)}, on shard {shard}, is over a minute overdue"
    return None


class OutsideHeartbeat:
    def __init__(
        self,
        address: Address,
        every_seconds: float,
        store: Store,
        why_not_firing: Callable[[], Awaitable[str | None]],
        outcomes: Counter,
    ) -> None:
        self._address = address
        self._every_seconds = every_seconds
        self._store = store
        self._why_not_firing = why_not_firing
        self._outcomes = {each: outcomes.labels(each) for each in ("sent", "failed", "withheld")}
        self._last_logged = ""
        self._stopped = threading.Event()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Makes the calls meanwhile, on a thread of its own that cannot keep the process alive."""
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._keep_calling, args=(loop,), name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()

    def _keep_calling(self, loop: asyncio.AbstractEventLoop) -> None:
        next_time = time.monotonic() + MIN_EVERY_SECONDS
        while not self._stopped.wait(min(next_time - time.monotonic(), threading.TIMEOUT_MAX)):
            began = time.monotonic()
            outcome, cause = self._try(loop)
            if not self._stopped.is_set():
                self._note(outcome, cause)
            # A moment's trouble must not cost a whole period, which the monitor would take for an outage.
            seconds = self._every_seconds if outcome == "sent" else min(self._every_seconds, _RETRY_SECONDS)
            next_time = began + seconds

    def _try(self, loop: asyncio.AbstractEventLoop) -> tuple[Outcome, str | None]:
        try:
            # The answer comes from the event loop, so a loop that is stuck stops the calls too.
            cause = asyncio.run_coroutine_threadsafe(self._ask_node(), loop).result()
            cause = cause or why_stalled(self._store, self._store.leases.clock())
        except Exception as error:
            cause = f"store: {error}" if isinstance(error, StoreError) else type(error).__name__
        if cause:
            return "withheld", cause
        try:
            call(self._address)
        except Exception as error:
            return "failed", safe_cause(error)
        return "sent", None

    async def _ask_node(self) -> str | None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_RETRY_SECONDS):
                return await self._why_not_firing()
        return f"an actor has not taken its turn within {_RETRY_SECONDS:.0f} s"

    def _note(self, outcome: Outcome, cause: str | None) -> None:
        """Counts the outcome, and logs it if it differs from the last in more than its figures."""
        self._outcomes[outcome].inc()
        if (gist := re.sub(r"\d+", "", f"{outcome} {cause}")) != self._last_logged:
            self._last_logged = gist
            if cause:
                log.warning(f"heartbeat_{outcome}", cause=cause)
            else:
                log.info("heartbeat_sent")
