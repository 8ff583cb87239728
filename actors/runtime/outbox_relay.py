"""Sends the notices in one shard's outbox, at least once each.

The broker gives one answer for all the queues that are bound to `dueline.notices`. A refusal means that some
queue is full or away, and that all the others have the notice. So a refused notice is set aside, where it
holds up no later one, and is published just once more. If that is refused too, the full queue may be
the one that `dueline notify` reads. The notice is then *owed* to that queue, and is published to it alone
until it is taken.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import structlog

from ...broker import topology
from ...broker.transport import Outcome, Outgoing
from ...messages.codec import CONTENT_TYPES
from ...messages.notices import notice_type
from ...store.shard.outbox import Sender, StoredNotice
from ...store.shard.writes import ShardWrite
from ...store.store import Store
from .handler import Confirmed, Send

log = structlog.get_logger()

_NOTICES_AT_ONCE = 1_000
# Enough to learn whether a queue that was full has room.
_NOTICES_AFTER_FAILURE = 50
_RETRY_SECONDS = 2.0
# Time enough for a queue to elect a leader.
_REPEAT_SECONDS = 15.0
_MAX_OWED_SECONDS = 7 * 86_400.0


class SentNotice(NamedTuple):
    outbox_relay: "OutboxRelay"
    notices: list[StoredNotice]


class _Outbox:
    """Hands out the notices that are stored under one sender, a batch at a time."""

    def __init__(self, store: Store, shard: int, sender: Sender, delay_seconds: float = 0) -> None:
        self._store = store
        self._delay_seconds = delay_seconds
        self._shard = shard
        self.sender: Sender = sender
        self.look_time = 0.0
        self.publishing: list[StoredNotice] = []
        self._has_failed = False

    def wake_time(self) -> float:
        return math.inf if self.publishing else self.look_time

    def take(self, now: float) -> list[StoredNotice]:
        if self.wake_time() > now:
            return []
        self.look_time = math.inf
        oldest = self.oldest(_NOTICES_AFTER_FAILURE if self._has_failed else _NOTICES_AT_ONCE)
        if self._delay_seconds and oldest:
            self.look_time = oldest[0].time + self._delay_seconds
            oldest = [stored for stored in oldest if stored.time + self._delay_seconds <= now]
        self.publishing = oldest
        return oldest

    def add(self, notices: list[StoredNotice], write: ShardWrite, now: float) -> None:
        if notices:
            write.copy_notices(self.sender, notices)
            self.look_time = min(self.look_time, now)

    def oldest(self, count: int) -> list[StoredNotice]:
        return self._store.outbox.oldest(self._shard, self.sender, count)

    def finish(self, done: list[StoredNotice], write: ShardWrite, now: float) -> None:
        write.remove_notices(self.sender, done)
        self._has_failed = len(done) < len(self.publishing)
        self.look_time = now + _RETRY_SECONDS if self._has_failed else now
        self.publishing = []


class OutboxRelay:
    def __init__(self, store: Store, shard: int, sender: Sender) -> None:
        self.shard = shard
        is_invoker = sender == "invoker"
        self._owed_queue = topology.FAILURES_QUEUE if is_invoker else topology.ALERTS_QUEUE
        self._new = _Outbox(store, shard, sender)
        self._refused = _Outbox(
            store, shard, "invoker_refused" if is_invoker else "monitor_refused", _REPEAT_SECONDS
        )
        self._owed = _Outbox(store, shard, "invoker_owed" if is_invoker else "monitor_owed")
        # The ids of new notices that are already owed.
        self._unanswered: set[str] = set()

    def wake_time(self) -> float:
        return min(self._new.wake_time(), self._refused.wake_time(), self._owed.wake_time())

    def note_new(self) -> None:
        self._new.look_time = 0.0

    def send(self, now: float) -> list[Send]:
        """Returns what is due to be published. To be called after a commit."""
        return [
            Send(
                [_message(each, self._owed_queue if outbox is self._owed else None) for each in notices],
                token=SentNotice(self, notices),
            )
            for outbox in (self._owed, self._refused, self._new)
            if (notices := outbox.take(now))
        ]

    def on_confirmed(
        self, notices: list[StoredNotice], confirmed: Confirmed, write: ShardWrite, now: float
    ) -> None:
        by_outcome: defaultdict[Outcome, list[StoredNotice]] = defaultdict(list)
        for stored, receipt in zip(notices, confirmed.receipts, strict=True):
            by_outcome[receipt.outcome].append(stored)
        taken, refused = by_outcome["confirmed"], by_outcome["rejected"]
        if notices is self._owed.publishing:
            if expired := [stored for stored in refused if now - stored.time > _MAX_OWED_SECONDS]:
                log.warning("alarms_given_up", queue=self._owed_queue, alarms=len(expired))
            self._owed.finish(taken + expired, write, now)
        elif notices is self._refused.publishing:
            if refused:
                log.warning("notices_refused_by_a_queue", notices=len(refused))
            self._owed.add(refused, write, now)
            self._refused.finish(taken + refused, write, now)
        else:
            answered = {stored.notice.notice_id for stored in taken + refused}
            if by_outcome["unknown"]:
                self._owe_unanswered(answered, write, now)
            self._unanswered -= answered
            self._refused.add([StoredNotice(now, stored.notice) for stored in refused], write, now)
            self._new.finish(taken + refused, write, now)

    def _owe_unanswered(self, answered: set[str], write: ShardWrite, now: float) -> None:
        """Sends notices round a bound queue that has no leader, and so holds up every new notice."""
        known = answered | self._unanswered
        waiting = self._new.oldest(len(known) + _NOTICES_AT_ONCE)
        self._owed.add([each for each in waiting if each.notice.notice_id not in known], write, now)
        self._unanswered |= {stored.notice.notice_id for stored in waiting}


def _message(stored: StoredNotice, owed_to: str | None) -> Outgoing:
    notice = stored.notice
    return Outgoing(
        topology.DIRECT if owed_to else topology.NOTICES,
        owed_to or notice.routing_key,
        notice.body,
        CONTENT_TYPES["json"],
        type=notice_type(notice.routing_key.rpartition(".")[0]),
        message_id=notice.notice_id.encode()[:255].decode(errors="ignore"),
    )
