"""Proves that a shard has been given every event that was sent before some time.

All nodes take events from the same queues, and each holds some in its prefetch. So markers are sent through
those queues until every live node has stamped one. A node passes things on in order, which puts its marker
behind all the events that it held.
"""

import math

import structlog

from ...broker import topology
from ...broker.transport import Outgoing
from ...messages.internal import Marker
from ...rules.backoff import doubled
from ..invoker.timing import MAX_SETTLING_SECONDS
from . import envelopes
from .membership import UNSTAMPED, Membership

log = structlog.get_logger()

# The broker chooses who gets a marker, so with several nodes the first ones may well miss somebody.
_FIRST_REPEAT_SECONDS = 0.05
_MAX_REPEAT_SECONDS = 1.0
_WARNING_SECONDS = 30.0
_ROUNDING_SECONDS = 0.001


class Barrier:
    def __init__(self, shard: int, membership: Membership, now: float, *, for_monitor: bool = False) -> None:
        self._shard = shard
        self._membership = membership
        self._for_monitor = for_monitor
        self.listening_since = now
        # Every event sent before this has arrived. None until the shard has settled, and 0 until a proof.
        self.watermark: float | None = None
        # When the proof that is awaited was first asked for.
        self.asked_time: float | None = None
        self._epoch = membership.epoch
        # The times of this epoch's markers, and the latest that each node has stamped in each queue.
        self._sent: set[float] = set()
        self._watermarks: dict[tuple[str, str], float] = {}
        self._last_sent = -math.inf
        self._repeats = 0
        self._repeat_time = now
        self._warning_time = math.inf

    def wake_time(self, timer_time: float) -> float:
        """Returns when a turn is needed, for a timer at `timer_time` to be acted on."""
        if self.watermark is None:
            return min(self._repeat_time, self.listening_since + MAX_SETTLING_SECONDS)
        if self.asked_time is None or timer_time <= self.watermark:
            return timer_time
        return self._repeat_time

    def take_in(self, markers: list[Marker], now: float) -> None:
        """Moves `watermark` on, as far as the markers that have come back allow."""
        membership = self._membership
        if markers:
            membership.refresh()
        for marker in markers:
            if marker.stamp:
                membership.note(marker.stamp)
            is_ours = self.listening_since <= marker.time <= self._last_sent
            if is_ours and not (marker.stamp and marker.stamp.queue == topology.CELERY_QUEUE):
                self.watermark = self.watermark or 0.0
        self._follow_epoch(now)
        for marker in markers:
            if marker.time in self._sent:
                self._raise_watermarks(marker)
        if now >= self.listening_since + MAX_SETTLING_SECONDS - _ROUNDING_SECONDS:
            self.watermark = self.watermark or 0.0
        if markers and membership.is_complete and (proven := min(self._marks().values())) > -math.inf:
            self._sent = {time for time in self._sent if time > proven}
            self.advance_to(min(proven, now))

    def advance_to(self, time: float) -> None:
        self.watermark = max(self.watermark or 0.0, time)
        if self.asked_time is not None and time >= self.asked_time:
            self.asked_time = None

    def ask(self, timer_time: float, now: float) -> list[Outgoing]:
        """Returns markers to send, if a timer is waiting for a proof or the last ones gave none."""
        if self.asked_time is None:
            if self.watermark is not None and not self.watermark < timer_time <= now:
                return []
            self.asked_time, self._repeats, self._warning_time = now, 0, now + _WARNING_SECONDS
            if not self._membership.is_complete:
                self._membership.refresh()
        elif now >= self._repeat_time:
            self._membership.refresh()
            self._warn_of_long_wait(now)
        else:
            return []
        self._follow_epoch(now)
        return self._send(now)

    def _follow_epoch(self, now: float) -> None:
        """Voids the markers so far, if a node has come, gone or reconnected since they were sent."""
        if self._epoch != self._membership.epoch:
            self._epoch, self._sent, self._watermarks = self._membership.epoch, set(), {}
            self._repeats, self._repeat_time = 0, now

    def _raise_watermarks(self, marker: Marker) -> None:
        stamp = marker.stamp
        places = [(stamp.node, stamp.queue)] if stamp else [(UNSTAMPED, queue) for queue in self._queues()]
        for place in places:
            self._watermarks[place] = max(marker.time, self._watermarks.get(place, -math.inf))

    def _queues(self) -> list[str]:
        """Returns the queues that markers must pass.

        The first proof covers Celery's in any case, since no node may have read from it yet.
        """
        with_celery = self._membership.is_celery_in_use or not self.watermark
        return [topology.CALLBACK_QUEUE, topology.CELERY_QUEUE] if with_celery else [topology.CALLBACK_QUEUE]

    def _marks(self) -> dict[tuple[str, str], float]:
        places = ((name, queue) for name in self._membership.names() for queue in self._queues())
        return {place: self._watermarks.get(place, -math.inf) for place in places}

    def _send(self, now: float) -> list[Outgoing]:
        # A marker is known by its time, so no two sendings may share one.
        self._last_sent = max(now, math.nextafter(self._last_sent, math.inf))
        self._sent.add(self._last_sent)
        size = self._membership.size
        first_seconds = _FIRST_REPEAT_SECONDS if size > 1 else _MAX_REPEAT_SECONDS
        self._repeat_time = now + doubled(first_seconds, self._repeats, _MAX_REPEAT_SECONDS)
        self._repeats += 1
        queues = self._queues()
        if self.watermark is None:
            queues[0] = topology.GATEWAY_QUEUE  # and on from there, behind the commands that are waiting
        marker = Marker(self._last_sent, self._for_monitor, wants_stamp=True)
        return [envelopes.batch(queue, self._shard, [marker]) for queue in queues for _ in range(size)]

    def _warn_of_long_wait(self, now: float) -> None:
        if now >= self._warning_time:
            self._warning_time = math.inf
            silent = {name for (name, _), time in self._marks().items() if time < (self.asked_time or now)}
            log.warning(
                "verdicts_waiting",
                shard=self._shard,
                silent_nodes=sorted(silent),
                has_unknown_consumer=not self._membership.is_complete,
            )
