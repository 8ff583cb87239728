"""The callback actor checks workers' events, Celery's included, and routes them to their shards."""

from collections.abc import Sequence
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from ..broker import topology
from ..broker.transport import Delivery
from ..messages.celery_reports import read_reports
from ..messages.codec import Encoding, decode_request
from ..messages.errors import Refusal
from ..messages.events import Event, Started
from ..messages.identities import CELERY
from ..messages.internal import BATCH_TYPE, Item, Marker, Requested, Stamp
from ..messages.limits import MAX_BODY_BYTES
from ..messages.names import DEFAULT_NAMESPACE, key_of_id, schedule_key, shard_of
from ..messages.replies import failure
from ..messages.requests import read_event
from ..rules.access import authorize_report
from .metrics import Metrics
from .put_off_events import PutOffEvents, Received
from .runtime import envelopes
from .runtime.handler import Arrival, Effect, Send
from .runtime.ingress import Ingress, PendingRequest
from .runtime.senders import Senders

log = structlog.get_logger()

# An id that is no run's still goes to an invoker, which answers and counts it as unknown. No name is empty.
_NO_SCHEDULE = schedule_key(DEFAULT_NAMESPACE, "")
_LATE_GRANT_SECONDS = 0.25
_MAX_SALVAGED_BYTES = 8 * MAX_BODY_BYTES
_WARNING_GAP_SECONDS = 60.0


class _Claims(NamedTuple):
    """The claims of one request."""

    time: float
    worker: str | None
    events: dict[int, tuple[str, Started]]  # by position, each with its schedule's key

    def renewals(self, now: float) -> list[Requested]:
        """Returns what keeps a reply that is late by now from shortening their jobs' timeouts."""
        late = self.events.values() if now - self.time >= _LATE_GRANT_SECONDS else ()
        return [Requested(key, replace(event, time=now), is_renewal=True) for key, event in late]


class Callback(Ingress):
    def __init__(
        self,
        answers_queue: str,
        name: str,
        shard_count: int,
        metrics: Metrics,
        node: str,
        session: str,
        senders: Senders,
    ) -> None:
        super().__init__(topology.EVENTS, answers_queue, name, shard_count, metrics, senders)
        self._is_celery_in_use = False
        self._quiet_until = 0.0
        self._next_denial_warning = 0.0
        self._stamped: dict[int, list[Item]] = {}
        self._claims: dict[str, _Claims] = {}  # by request
        self._put_off = PutOffEvents()
        self._node, self._session = node, session

    def wake_time(self) -> float:
        return min(super().wake_time(), self._put_off.wake_time())

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        reports = [a for a in arrivals if isinstance(a, Delivery) and a.queue == topology.CELERY_QUEUE]
        others = [a for a in arrivals if isinstance(a, Delivery) and a.queue != topology.CELERY_QUEUE]
        for report in reports:
            (self._read_batch if report.type == BATCH_TYPE else self._read_celery)(report, now)
        effects = self._flush()
        effects += super().take_turn(others, now)
        stamped, self._stamped = self._stamped, {}
        return effects + [
            Send(list(envelopes.to_invoker(shard, self._renewals(shard, now) + markers)), keeps_order=True)
            for shard, markers in stamped.items()
        ]

    def _renewals(self, shard: int, now: float) -> list[Item]:
        """Returns those for a shard's claims whose reply is held up, perhaps by another shard's in the list.

        They go ahead of a marker, which could otherwise time out a job that has had no answer yet.
        """
        renewals = (each for claims in self._claims.values() for each in claims.renewals(now))
        return [each for each in renewals if shard_of(each.key, self._shard_count) == shard]

    def _read_celery(self, delivery: Delivery, now: float) -> None:
        """Forwards what one of Celery's events or results says about Dueline's runs.

        Most are about other people's tasks, so nothing of Celery's becomes a dead letter.
        """
        self._is_celery_in_use = True
        self._acks.append(delivery)
        try:
            events = read_reports(delivery.body, delivery.content_type, now)
        except Refusal as refusal:
            if now >= self._quiet_until:
                self._quiet_until = now + _WARNING_GAP_SECONDS
                log.warning("celery_report_unreadable", error=str(refusal))
            return
        for event in events:
            if key := key_of_id(event.run_id or ""):
                self._route(Requested(key, event, by=CELERY))

    def _decode(self, body: bytes, encoding: Encoding) -> object:
        """Decodes a body. One that is too large only for a completion's result still closes that run."""
        if MAX_BODY_BYTES < len(body) <= _MAX_SALVAGED_BYTES:
            item = decode_request(body, encoding, _MAX_SALVAGED_BYTES)
            if isinstance(item, dict) and item.get("type") == "completed":
                return item
        return decode_request(body, encoding)

    def _begin(self, pending: PendingRequest, now: float) -> None:
        if not self._put_off.put_off(pending, now):
            super()._begin(pending, now)
            if claims := self._claims.get(pending.name):
                self._put_off.note_claims(pending.name, claims.worker, len(claims.events))

    def _after_arrivals(self, now: float) -> None:
        super()._after_arrivals(now)
        self._forward_put_off(self._put_off.take_due(now))

    def _forward_put_off(self, lists: list[Received]) -> None:
        for pending, received_time in lists:
            super()._begin(pending, received_time)

    def _plan(self, pending: PendingRequest, now: float) -> None:
        events, is_checked = [], not pending.sender.may_do_everything
        for position, item in enumerate(pending.items):
            try:
                event, loss = read_event(item, now)
                if is_checked:
                    authorize_report(pending.sender, event)
            except Refusal as refusal:
                self._refuse(pending, position, refusal, keep=True)
                if refusal.code == "denied" and _is_claim(item):
                    self._deny_claim(pending, position, refusal, now)
                continue
            if loss is not None:
                self._refuse(pending, position, loss)
            events.append((position, event))
        pending.phases.append(events)

    def _deny_claim(self, pending: PendingRequest, position: int, refusal: Refusal, now: float) -> None:
        """Warns, since the start now waits in its worker, where neither `why` nor `doctor` can see it."""
        if now >= self._next_denial_warning:
            self._next_denial_warning = now + _WARNING_GAP_SECONDS
            log.warning("claim_denied", error=str(refusal))
        if pending.sender.identity is None:
            # A worker of the first release names no user, and drops its start at any other code.
            pending.replies[position] = failure("unavailable", str(refusal))

    def _perform(self, pending: PendingRequest, position: int, planned: Event, now: float) -> None:
        if planned.run_id is None:
            key = schedule_key(planned.namespace, planned.schedule or "")
        else:
            key = key_of_id(planned.run_id) or _NO_SCHEDULE
        self._forward(pending, position, key, planned)
        if type(planned) is Started and planned.claim and pending.delivery.reply_to:
            if pending.name not in self._claims:
                self._claims[pending.name] = _Claims(now, planned.worker, {})
            self._claims[pending.name].events[position] = key, planned

    def _go_on(self, pending: PendingRequest, now: float) -> None:
        super()._go_on(pending, now)
        if not pending.awaited:
            self._note_reply(pending, now)

    def _expire(self, pending: PendingRequest, now: float) -> None:
        super()._expire(pending, now)
        self._note_reply(pending, now)

    def _note_reply(self, pending: PendingRequest, now: float) -> None:
        if claims := self._claims.pop(pending.name, None):
            self._put_off.note_answer(pending.name, claims.worker, now)
            for position in pending.awaited:
                claims.events.pop(position, None)  # no job begins on that reply
            for renewal in claims.renewals(now):
                self._route(renewal)

    def _pass_marker(self, shard: int, marker: Marker, queue: str) -> None:
        """Stamps a marker with this node's name. It then leaves behind all the events that it holds."""
        self._forward_put_off(self._put_off.take_all())
        if queue != topology.CELERY_QUEUE:
            queue = topology.CALLBACK_QUEUE
            if self._is_celery_in_use and not marker.wants_stamp:
                # A node of feature level 1 sends one marker, and counts on it to pass through both queues.
                self._messages.append(envelopes.batch(topology.CELERY_QUEUE, shard, [marker]))
                return
        stamp = Stamp(self._node, self._session, queue, self._is_celery_in_use)
        self._stamped.setdefault(shard, []).append(replace(marker, stamp=stamp))


def _is_claim(item: object) -> bool:
    return isinstance(item, dict) and item.get("type") == "started" and item.get("claim") is not None
