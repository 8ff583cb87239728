"""Sends alarms to one target, at that target's own pace."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import structlog

from ...broker.reconnect import keep_trying
from ...sdk.loops import wait_to_wake
from .alarm_text import Alarm
from .targets import AlarmTarget, Undelivered

_LONGEST_DELAY_SECONDS = 30.0
_TRIES_IN_A_ROW = 3
_MAX_REMEMBERED = 20_000

log = structlog.get_logger()


class TargetSender:
    """Sends a target the alarms of `held`, which has them oldest first, under their messages' digests."""

    def __init__(
        self, target: AlarmTarget, held: Mapping[bytes, Alarm], on_delivery: Callable[[bytes], None]
    ) -> None:
        self._target = target
        self._held = held
        self._on_delivery = on_delivery
        # It outlives connections, so that an alarm which the broker hands out again is not sent again.
        self._delivered: OrderedDict[bytes, None] = OrderedDict()
        self._failures: Counter[bytes] = Counter()
        self.wake = asyncio.Event()

    def has_delivered(self, digest: bytes) -> bool:
        return digest in self._delivered

    async def run(self) -> None:
        # A thread of its own, so that targets that hang cannot use up a shared pool.
        with ThreadPoolExecutor(1) as thread:
            while True:
                await keep_trying(
                    lambda: self._deliver_next(thread),
                    lambda e: isinstance(e, Undelivered),
                    _LONGEST_DELAY_SECONDS,
                )

    def _next(self) -> bytes | None:
        """Picks the oldest alarm, but passes over one that keeps failing: the target may refuse only it."""
        first_of_each: dict[tuple[str, ...], bytes] = {}
        for digest, alarm in self._held.items():
            if digest not in self._delivered:
                first_of_each.setdefault(alarm.about, digest)
        return min(first_of_each.values(), key=lambda d: self._failures[d] // _TRIES_IN_A_ROW, default=None)

    async def _deliver_next(self, thread: ThreadPoolExecutor) -> None:
        """Waits for an alarm, and sends it once. Raises Undelivered."""
        while (digest := self._next()) is None:
            await wait_to_wake(self.wake, None)
        alarm = self._held[digest]
        try:
            await asyncio.get_running_loop().run_in_executor(thread, self._target.send, alarm)
        except Exception as error:
            # The text of any other exception may quote the URL.
            cause = str(error) if isinstance(error, Undelivered) else type(error).__name__
            log.warning("alarm_not_delivered", target=self._target.name, alarm=alarm.title, cause=cause)
            self._failures[digest] += 1
            raise Undelivered(cause) from None
        log.info("alarm_delivered", target=self._target.name, alarm=alarm.title)
        del self._failures[digest]
        self._delivered[digest] = None
        if len(self._delivered) > _MAX_REMEMBERED:
            self._delivered.popitem(last=False)
        self._on_delivery(digest)
