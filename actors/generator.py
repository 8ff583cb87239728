"""The generator turns the passing of time, and backfills' ranges, into starts. It writes nothing."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from ..broker.topology import shard_of_queue
from ..broker.transport import Delivery, Outgoing
from ..messages.definition import Definition
from ..messages.internal import BackfillTimes, BackfillWanted, Changed, Due, Item
from ..rules.runs.generation import backfill_candidates, choose_backfill_times, generate
from ..store.shard.schedules import Cursor
from ..store.store import Store
from .invoker import timing
from .metrics import Metrics
from .runtime import envelopes
from .runtime.handler import Arrival, Effect, Send, ShardGained, ShardLost
from .runtime.timer_queue import TimerQueue

_MAX_SWEEP_ROWS = 20_000
_MAX_STARTS_A_TURN = 2_000


class _Timer(Struct, gc=False):
    """Holds a schedule's cursor, which runs ahead of the stored one until the invoker catches up."""

    revision: int
    definition: Definition
    cursor: int
    next_time: float | None
    # If the stored cursor is still behind by then, a batch was lost.
    stored_by: float = math.inf

    def continues(self, stored: Cursor, now: float) -> bool:
        """Says whether the stored cursor agrees with this one, or may still catch up with it."""
        if stored.revision != self.revision or stored.cursor > self.cursor:
            return False
        if stored.cursor == self.cursor:
            return self.next_time == stored.next_time
        return now < self.stored_by


class _Shard:
    def __init__(self, sweep_time: float) -> None:
        self.sweep_time = sweep_time
        self.timers: dict[str, _Timer] = {}


class Generator:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._shards: dict[int, _Shard] = {}
        # Shard, schedule and due time, by when to send. One that is out of date is dropped then.
        self._sendings: TimerQueue[tuple[int, str, float]] = TimerQueue()
        self._invoker_busy_until = -math.inf

    def wake_time(self) -> float:
        sweep_time = min((shard.sweep_time for shard in self._shards.values()), default=math.inf)
        return min(sweep_time, self._sendings.first_time())

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        messages: list[Outgoing] = []
        acks = []
        for arrival in arrivals:
            if isinstance(arrival, ShardGained):
                # The invoker calls for the first sweep when it is ready. This one is in case that is lost.
                self._shards[arrival.fence.shard] = _Shard(now + timing.SWEEP_SECONDS)
                if self._invoker_busy_until > now + timing.LEAD_SECONDS + timing.GENERATOR_MAX_BURST_SECONDS:
                    self._invoker_busy_until = now  # the clock has jumped back
            elif isinstance(arrival, ShardLost):
                self._shards.pop(arrival.shard, None)
            elif isinstance(arrival, Delivery) and (number := shard_of_queue(arrival.queue)) in self._shards:
                acks.append(arrival)
                if batch := envelopes.open_batch(arrival, messages, self._metrics):
                    messages += self._read(number, batch.items, now)
        for number, shard in self._shards.items():
            if shard.sweep_time <= now:
                self._sweep(number, now)
        for number, items in self._fire(now).items():
            messages += envelopes.to_invoker(number, items)
        return [Send(messages, acks)] if messages or acks else []

    def _read(self, number: int, items: Sequence[Item], now: float) -> Iterable[Outgoing]:
        changed = {item.key for item in items if type(item) is Changed}
        if None in changed:
            self._shards[number] = _Shard(now)
        elif keys := sorted(key for key in changed if key is not None):
            for key in keys:
                self._shards[number].timers.pop(key, None)
            self._load(number, keys)
        answers = (self._backfill(item) for item in items if type(item) is BackfillWanted)
        return envelopes.to_invoker(number, [answer for answer in answers if answer])

    def _sweep(self, number: int, now: float) -> None:
        shard, horizon = self._shards[number], now + timing.HORIZON_SECONDS
        stored = self._store.schedules.cursors_due(number, horizon, _MAX_SWEEP_ROWS)
        shard.sweep_time = now + timing.SWEEP_SECONDS
        kept = {key: timer for key, timer in shard.timers.items() if (timer.next_time or math.inf) <= horizon}
        to_load = []
        for cursor in stored:
            timer = shard.timers.get(cursor.key)
            if timer and timer.continues(cursor, now):
                kept[cursor.key] = timer
            else:
                to_load.append(cursor.key)
        shard.timers = kept
        self._load(number, to_load)

    def _load(self, number: int, keys: Sequence[str]) -> None:
        timers = self._shards[number].timers
        for stored, definition in self._store.schedules.cursors(keys):
            timers[stored.key] = _Timer(stored.revision, definition, stored.cursor, stored.next_time)
            self._sendings.add(stored.next_time - timing.LEAD_SECONDS, (number, stored.key, stored.next_time))

    def _fire(self, now: float) -> dict[int, list[Item]]:
        due: dict[int, list[Item]] = {}
        budget = _MAX_STARTS_A_TURN
        for number, key, time in self._sendings.take(now):
            shard = self._shards.get(number)
            timer = shard.timers.get(key) if shard else None
            if timer is not None and timer.next_time == time:
                batch = self._advance(number, key, timer, now if now > time else time, now)
                due.setdefault(number, []).append(batch)
                if (budget := budget - (len(batch.starts) or 1)) <= 0:
                    break
        return due

    def _advance(self, number: int, key: str, timer: _Timer, until: float, now: float) -> Due:
        batch = generate(key, timer.revision, timer.definition, timer.cursor, until)
        next_time = batch.next_time
        timer.cursor, timer.next_time = batch.cursor, next_time
        timer.stored_by = self._expect_stored(batch)
        if next_time is not None and next_time <= now + timing.HORIZON_SECONDS:
            # Not before this one has fallen due, so that a schedule is never more than one batch ahead.
            send_time = max(next_time - timing.LEAD_SECONDS, (batch.time + next_time) / 2)
            self._sendings.add(send_time, (number, key, next_time))
        else:
            timer.next_time = None  # a sweep will load it when it is near
        return batch

    def _expect_stored(self, batch: Due) -> float:
        """Returns by when the invoker should have stored a batch, given those that are ahead of it."""
        seconds = timing.GENERATOR_SECONDS_A_START * len(batch.starts)
        done_time = max(self._invoker_busy_until, batch.time) + seconds
        self._invoker_busy_until = min(done_time, batch.time + timing.GENERATOR_MAX_BURST_SECONDS)
        return self._invoker_busy_until + timing.SWEEP_SECONDS

    def _backfill(self, wanted: BackfillWanted) -> BackfillTimes | None:
        revision = (wanted.key, wanted.definition_revision)
        definition = self._store.schedules.definitions([revision]).get(revision)
        if definition is None:
            return None
        candidates = backfill_candidates(wanted, definition)
        needless: set[int] = set()
        if candidates and wanted.only == "unsuccessful":
            first, last = candidates[0].nominal_time, candidates[-1].nominal_time
            needless = self._store.ledger.times_not_to_repeat(wanted.key, first, last)
        return choose_backfill_times(wanted, candidates, needless)
