"""The gateway checks commands and routes them to their shards.

Queries and declarations run in the background, so that no command waits for them. The gateway is woken for
their results.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from ...broker import topology
from ...broker.transport import Delivery
from ...messages.access_commands import AccessRequest
from ...messages.codec import Encoding
from ...messages.commands import Backfill, Query, Rerun, Skip, Trigger
from ...messages.errors import Refusal
from ...messages.internal import Marker
from ...messages.replies import failure
from ...messages.requests import NotUnderstood
from ...rules.request_order import phases_of
from ...store.leases.levels import Levels
from ...store.shard.upstreams import Upstreams
from ..metrics import Metrics
from ..runtime import envelopes
from ..runtime.handler import Arrival, Confirmed, Effect, Send
from ..runtime.ingress import REPLY_SECONDS, Ingress, PendingRequest
from ..runtime.senders import Senders
from .command_checker import CommandChecker, Planned
from .query_runner import QueryRunner
from .queue_declarer import AwaitedQueues, Declarer

# Unacknowledged messages take places in the prefetch of 64, which commands need. This many may be changes
# that wait for the queries before them. More wait only briefly, and so does a marker behind them.
_MAX_UNFORWARDED = 32
_BRIEF_WAIT_SECONDS = 1.0
# And this many may be small messages of queries alone, which another node answers should this one die.
# While the store hangs no command can be served either, so any number may, and a flood waits in the broker.
_MAX_UNACKNOWLEDGED_QUERIES = 16
_SMALL_MESSAGE_BYTES = 16 * 1024

# A message's deadline moves on while its queries get on, but not past this.
_MAX_QUERY_SECONDS = 120.0

_NOT_TO_BE_REPEATED = (Trigger, Backfill, Rerun, Skip)
_BUSY = failure("unavailable", "too many queries are waiting at this node; send this one again")


class _WithQueries(NamedTuple):
    pending: PendingRequest
    arrival_time: float
    # When no more phases than this are left, every change has been forwarded.
    last_query_phases: int


class _WaitingMarkers(NamedTuple):
    delivery: Delivery
    behind: set[str]
    until: float


class Gateway(Ingress):
    def __init__(
        self,
        answers_queue: str,
        name: str,
        shard_count: int,
        metrics: Metrics,
        declarer: Declarer,
        queries: QueryRunner,
        levels: Levels,
        senders: Senders,
        upstreams: Upstreams,
    ) -> None:
        super().__init__(topology.COMMANDS, answers_queue, name, shard_count, metrics, senders)
        self._awaited_queues = AwaitedQueues(declarer)
        self._queries = queries
        self._checker = CommandChecker(levels, upstreams)
        self._with_queries: dict[str, _WithQueries] = {}
        self._unforwarded: dict[str, _WithQueries] = {}  # oldest first
        self._unacknowledged_queries: dict[str, PendingRequest] = {}  # oldest first
        self._waiting_markers: deque[_WaitingMarkers] = deque()
        self._large_replies: list[Effect] = []

    def wake_time(self) -> float:
        if self._checker.unfinished:
            return -math.inf
        markers_time = self._waiting_markers[0].until if self._waiting_markers else math.inf
        return min(super().wake_time(), self._shedding_time(), markers_time)

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        for arrival in arrivals:
            if isinstance(arrival, Confirmed) and isinstance(arrival.token, int):
                self._queries.unsent_bytes -= arrival.token
        effects = super().take_turn(arrivals, now) + self._large_replies
        self._large_replies = []
        return effects

    def _begin(self, pending: PendingRequest, now: float) -> None:
        if self._checker.check(pending):
            super()._begin(pending, now)

    def _plan(self, pending: PendingRequest, now: float) -> None:
        checked: list[tuple[int, Planned]] = []
        for position, result in enumerate(self._checker.take_results(pending)):
            if isinstance(result, Refusal):
                self._refuse(pending, position, result, keep=isinstance(result, NotUnderstood))
            else:
                checked.append((position, result))
        puts = {position: planned.definition for position, planned in checked if planned.definition}
        for position, undeclared in self._awaited_queues.declare(pending, puts).items():
            self._refuse(pending, position, undeclared)
        queries = [position for position, planned in checked if planned.is_query]
        is_admitted = bool(queries) and self._queries.admit(pending, len(queries))
        if not is_admitted:
            for position in queries:
                pending.replies[position] = _BUSY

        accepted = [(position, planned) for position, planned in checked if not pending.replies[position]]
        phases = phases_of([(planned.key, planned.is_query) for _, planned in accepted])
        pending.phases.extend([accepted[index] for index in phase] for phase in phases)
        if is_admitted:
            self._note_queries(pending, now)

    def _note_queries(self, pending: PendingRequest, now: float) -> None:
        pending.items = []  # kept only for dead letters, and this message has a reply_to
        has_changes = [any(not planned.is_query for _, planned in phase) for phase in pending.phases]
        last_query_phases = has_changes[::-1].index(True) if any(has_changes) else len(has_changes)
        noted = self._with_queries[pending.name] = _WithQueries(pending, now, last_query_phases)
        if any(has_changes):
            self._unforwarded[pending.name] = noted
        elif len(pending.delivery.body) <= _SMALL_MESSAGE_BYTES:
            self._unacknowledged_queries[pending.name] = pending

    def _perform(self, pending: PendingRequest, position: int, planned: Planned, now: float) -> None:
        command = planned.command
        if planned.is_query:
            assert isinstance(command, Query | AccessRequest)
            self._queries.ask(pending, position, command)
            return
        if getattr(command, "request_id", None) is None and isinstance(command, _NOT_TO_BE_REPEATED):
            # So that a repeat between our own actors does not run it twice.
            command = msgspec.structs.replace(command, request_id=f"{pending.name}.{position}")
        original = None if pending.delivery.reply_to else (pending.encoding, self._body_of(pending, position))
        self._forward(
            pending,
            position,
            planned.key or "",
            command,
            planned.definition,
            original,
            pending.sender.identity,
        )

    def _after_arrivals(self, now: float) -> None:
        if checked := self._checker.advance():
            super()._begin(checked, now)
        while self._shedding_time() <= now:
            self._shed_queries(next(reversed(self._unforwarded.values())).pending, now)
        self._take_results(now)
        super()._after_arrivals(now)
        self._take_results(now)  # what expired has made room for other queries
        if not self._queries.is_stalled(now):
            for pending in list(self._unacknowledged_queries.values())[_MAX_UNACKNOWLEDGED_QUERIES:]:
                self._acknowledge(pending)
        while self._waiting_markers:
            delivery, behind, until = self._waiting_markers[0]
            if now < until and not behind.isdisjoint(self._with_changes_to_forward()):
                break
            self._waiting_markers.popleft()
            super()._read_batch(delivery, now)

    def _take_results(self, now: float) -> None:
        for pending in self._awaited_queues.finished():
            self._go_on(pending, now)
        for pending in self._queries.advance(now):
            self._extend_deadline(pending, now)
            self._go_on(pending, now)

    def _shedding_time(self) -> float:
        """Returns when too many changes will have waited too long behind queries."""
        if len(self._unforwarded) <= _MAX_UNFORWARDED:
            return math.inf
        last_allowed = next(islice(self._unforwarded.values(), _MAX_UNFORWARDED - 1, None))
        return last_allowed.arrival_time + _BRIEF_WAIT_SECONDS

    def _shed_queries(self, pending: PendingRequest, now: float) -> None:
        """Gives up a list's queries, so that its changes go on and its place in the prefetch is freed."""
        self._queries.abandon(pending, _BUSY)
        while pending.phases:
            for position, planned in pending.phases.popleft():
                if planned.is_query:
                    pending.replies[position] = _BUSY
                else:
                    self._perform(pending, position, planned, now)
        self._conclude(pending)

    def _extend_deadline(self, pending: PendingRequest, now: float) -> bool:
        """Gives a message's queries more time, unless they have had the most. Says whether it did."""
        if now >= self._with_queries[pending.name].arrival_time + _MAX_QUERY_SECONDS:
            return False
        pending.deadline = now + REPLY_SECONDS
        self._pending[pending.name] = self._pending.pop(pending.name)
        return True

    def _expire(self, pending: PendingRequest, now: float) -> None:
        is_getting_on = now < self._queries.progress_time(pending) + REPLY_SECONDS
        if not (is_getting_on and self._extend_deadline(pending, now)):
            self._finish(pending)

    def _conclude(self, pending: PendingRequest) -> None:
        if not pending.awaited and not self._awaited_queues.awaits(pending):
            self._finish(pending)
        elif pending.name not in self._unacknowledged_queries:
            noted = self._with_queries.get(pending.name)
            if len(pending.phases) <= (noted.last_query_phases if noted else 0):
                self._acknowledge(pending)

    def _acknowledge(self, pending: PendingRequest) -> None:
        self._unforwarded.pop(pending.name, None)
        self._unacknowledged_queries.pop(pending.name, None)
        super()._acknowledge(pending)

    def _finish(self, pending: PendingRequest) -> None:
        self._with_queries.pop(pending.name, None)
        self._queries.forget(pending)
        self._awaited_queues.report_failures(pending)
        super()._finish(pending)
        pending.replies = []  # a slice that is still running refers to the request

    def _reply(self, delivery: Delivery, body: bytes, encoding: Encoding) -> None:
        """Counts a large reply until the broker has it, so that replies do not pile up in memory."""
        super()._reply(delivery, body, encoding)
        if len(body) > _SMALL_MESSAGE_BYTES and self._messages and self._messages[-1].body is body:
            self._large_replies.append(Send([self._messages.pop()], token=len(body)))
            self._queries.unsent_bytes += len(body)

    def _read_batch(self, delivery: Delivery, now: float) -> None:
        """Keeps markers behind the changes that came before them, and in their own order."""
        behind = self._with_changes_to_forward()
        if delivery.queue == topology.GATEWAY_QUEUE and (behind or self._waiting_markers):
            self._waiting_markers.append(_WaitingMarkers(delivery, behind, now + _BRIEF_WAIT_SECONDS))
        else:
            super()._read_batch(delivery, now)

    def _with_changes_to_forward(self) -> set[str]:
        return {*self._checker.unfinished, *self._unforwarded}

    def _pass_marker(self, shard: int, marker: Marker, queue: str) -> None:
        self._messages.append(envelopes.batch(topology.CALLBACK_QUEUE, shard, [marker]))
