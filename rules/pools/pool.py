"""Grants one pool's slots. Only the owner of the pool's shard has one of these.

A grant names one request of one run, and occupies a slot for as long as the ledger says that the request
stands. So what this holds is a copy that the store can always give again, and a stale copy only errs on the
side of a slot being taken.
"""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ...messages.internal import PoolGranted, QueueAnswer, QueueQuestion
from ...messages.pools import PoolDefinition
from ..runs.dispatch import MIN_QUEUE_CHECK_SECONDS
from ..runs.model import Run
from ..runs.pool_requests import is_in_queue, occupies, was_taken_up
from . import pacing
from .model import Grant, StoredPool, Waiter

MAX_GRANTS_A_TURN = 500
# A backfill goes ahead of the others once it has waited this long, and has been passed this often.
BACKFILL_PATIENCE_SECONDS = 600.0
BACKFILL_PATIENCE_GRANTS = 9
# Grants at a high rate share a commit.
_MIN_TURN_SECONDS = 0.01

_NO_LIMITS = PoolDefinition()


class PoolReader(Protocol):
    """Gives a pool what has been committed of its runs and waiters."""

    def runs(self, run_ids: Iterable[str]) -> Mapping[str, Run]: ...

    def first_waiters(
        self, pool: str, limit: int, *, backfill: bool, queue: str | None = None
    ) -> Sequence[Waiter]:
        """Returns the first of the waiters that have no grant, in order."""

    def queues_of_waiters(self, pool: str) -> Sequence[str]: ...


class PoolEffects(Struct):
    """What one turn of a pool leaves to be committed, and then to be sent."""

    added: list[Grant] = []
    removed: list[Grant] = []
    waits_seconds: list[float] = []  # of those that were added
    announced: list[PoolGranted] = []
    questions: list[QueueQuestion] = []


def free_slots(definition: PoolDefinition, in_use: int) -> int:
    return MAX_GRANTS_A_TURN if definition.slots is None else max(0, definition.slots - in_use)


class Pool:
    def __init__(self, key: str, stored: StoredPool, grants: Iterable[Grant], now: float) -> None:
        """Takes a pool as it is stored. Every grant occupies a slot until `reconcile` finds otherwise."""
        self.key = key
        self.stored = stored
        self._grants: dict[str, list[Grant]] = {}  # by run
        self._occupying: set[Grant] = set()
        self._ahead: dict[str, pacing.StartsAhead] = {}  # by queue
        self._is_backlogged = False
        self._late_pickups_until = -math.inf
        self._grant_time = math.inf
        for grant in grants:
            self._keep(grant, now)

    @property
    def definition(self) -> PoolDefinition:
        return self.stored.definition or _NO_LIMITS

    @property
    def in_use(self) -> int:
        return len(self._occupying)

    def run_ids(self) -> list[str]:
        return list(self._grants)

    def wake_time(self) -> float:
        return min([self._grant_time, *(ahead.question_time() for ahead in self._ahead.values())])

    def reconcile(self, run_ids: Iterable[str], reader: PoolReader, now: float, out: PoolEffects) -> None:
        """Compares these runs' grants with the ledger: frees those that are over, and repeats the unused."""
        granted = [run_id for run_id in run_ids if run_id in self._grants]
        runs = reader.runs(granted)
        for run_id in granted:
            for grant in list(self._grants.get(run_id, ())):
                self._reconcile(grant, runs.get(run_id), now, out)

    def take_answer(self, answer: QueueAnswer, now: float, out: PoolEffects) -> None:
        if ahead := self._ahead.get(answer.queue):
            for grant, _, is_closed in ahead.shown_taken(answer.asked_time, answer.length):
                self._leave_queue(grant, now, was_taken=True)
                if is_closed:
                    self._remove(grant, out)

    def grant(self, reader: PoolReader, now: float, out: PoolEffects) -> None:
        """Grants as many waiters as the slots and the rate allow."""
        self._ask_about_queues(now, out)
        rate, free = self.definition.rate, free_slots(self.definition, self.in_use)
        self._grant_time = math.inf
        if not free:
            self._is_backlogged = False
        elif rate is not None:
            self._grant_at_rate(reader, rate, free, now, out)
        elif self._grant_first(reader, min(free, MAX_GRANTS_A_TURN), now, out) == MAX_GRANTS_A_TURN:
            self._grant_time = now

    def _grant_at_rate(
        self, reader: PoolReader, rate: float, free: int, now: float, out: PoolEffects
    ) -> None:
        if self.stored.paced_time > now + 2 * pacing.AHEAD_SECONDS:  # the clock has jumped back
            self.stored = replace(self.stored, paced_time=now)
        first = pacing.first_grant_time(self.stored.paced_time, rate, now, is_backlogged=self._is_backlogged)
        due = min(free, MAX_GRANTS_A_TURN, pacing.grants_due(first, rate, now))
        count = self._grant_first(reader, due, now, out) if due else 0
        if count:
            self.stored = replace(self.stored, paced_time=first + (count - 1) / rate)
        if count < due:
            self._is_backlogged = False
        else:
            # Whether anyone still waits shows then. One who came meanwhile has waited for the rate too.
            self._is_backlogged = True
            self._grant_time = max(first + count / rate, now + _MIN_TURN_SECONDS if count else now)

    def _grant_first(self, reader: PoolReader, most: int, now: float, out: PoolEffects) -> int:
        """Grants up to `most` waiters, in order, and returns how many."""
        regular, backfills = (self._first(reader, most, backfill=backfill) for backfill in (False, True))
        count, passed = 0, self.stored.backfills_passed
        while count < most and (regular or backfills):
            is_overdue = bool(backfills) and _has_been_patient(backfills[0], passed, now)
            waiter = (backfills if is_overdue or not regular else regular).popleft()
            if self._room_in(waiter.queue) > 0:
                self._add(waiter, now, out)
                count += 1
                is_passing = backfills and not waiter.backfill
                passed = min(passed + 1, BACKFILL_PATIENCE_GRANTS) if is_passing else 0
        if passed != self.stored.backfills_passed:
            self.stored = replace(self.stored, backfills_passed=passed)
        return count

    def _first(self, reader: PoolReader, most: int, *, backfill: bool) -> deque[Waiter]:
        """Returns the first waiters. Those for a queue that is full stand in nobody's way."""
        if self.definition.rate is None or all(self._room_in(q) >= most for q in ("", *self._ahead)):
            return deque(reader.first_waiters(self.key, most, backfill=backfill))
        waiters: list[Waiter] = []
        for queue in reader.queues_of_waiters(self.key):
            if (room := min(most, self._room_in(queue))) > 0:
                waiters += reader.first_waiters(self.key, room, backfill=backfill, queue=queue)
        return deque(sorted(waiters, key=lambda waiter: waiter.place))

    def _room_in(self, queue: str) -> int:
        if self.definition.rate is None:
            return MAX_GRANTS_A_TURN
        ahead = self._ahead.get(queue)
        return pacing.most_ahead(self.definition.rate) - (len(ahead.since) if ahead else 0)

    def _add(self, waiter: Waiter, now: float, out: PoolEffects) -> None:
        is_paced = int(self.definition.rate is not None)
        request = waiter.run_id, waiter.number, waiter.try_number
        grant = Grant(self.key, *request, waiter.key, waiter.queue, now, is_paced)
        self._keep(grant, now)
        out.added.append(grant)
        out.waits_seconds.append(max(0.0, now - waiter.since))
        out.announced.append(_announcement(grant))

    def _keep(self, grant: Grant, now: float) -> None:
        self._grants.setdefault(grant.run_id, []).append(grant)
        self._occupying.add(grant)
        if grant.is_paced:
            self._ahead.setdefault(grant.queue, pacing.StartsAhead()).since[grant] = now

    def _reconcile(self, grant: Grant, run: Run | None, now: float, out: PoolEffects) -> None:
        is_open = occupies(run, grant.number)
        ahead = self._ahead.get(grant.queue)
        if not is_open:
            self._occupying.discard(grant)
        elif run is not None and run.waits_for_pool:
            out.announced.append(_announcement(grant))
        if ahead and grant in ahead.since:
            if run is not None and not _was_taken_long_ago(run, grant, now):
                # A new owner has counted it only from the takeover.
                ahead.since[grant] = min(ahead.since[grant], grant.time)
            if run is not None and run.pool_request and is_in_queue(run, grant.try_number):
                ahead.workers_own_queue = run.pool_request.workers_own_queue
                ahead.note_queued(grant, now, is_closed=not is_open)
                return
            was_taken = run is not None and was_taken_up(run, grant.try_number)
            if was_taken or not is_open:
                self._leave_queue(grant, now, was_taken=was_taken)
        elif grant.is_paced and run is not None and run.current_try.number == grant.try_number:
            self._count_late_claim(grant, min(now, run.current_try.grant_time or grant.time))
        if not is_open:
            self._remove(grant, out)

    def _leave_queue(self, grant: Grant, now: float, *, was_taken: bool) -> None:
        ahead, rate = self._ahead[grant.queue], self.definition.rate
        since = ahead.remove(grant)
        if not ahead.since:
            del self._ahead[grant.queue]
        if was_taken and rate is not None and now - since > pacing.LATE_PICKUP_SECONDS:
            self._late_pickups_until = min(
                max(now, self._late_pickups_until + 1 / rate), now + pacing.AHEAD_SECONDS
            )
            self.stored = replace(
                self.stored, paced_time=max(self.stored.paced_time, self._late_pickups_until)
            )

    def _count_late_claim(self, grant: Grant, claim_time: float) -> None:
        """Spaces the next grant from a claim that is late enough to be of a start that was sent again."""
        if claim_time >= max(self.stored.paced_time, grant.time + MIN_QUEUE_CHECK_SECONDS):
            self.stored = replace(self.stored, paced_time=claim_time)

    def _remove(self, grant: Grant, out: PoolEffects) -> None:
        others = self._grants[grant.run_id]
        others.remove(grant)
        if not others:
            del self._grants[grant.run_id]
        out.removed.append(grant)

    def _ask_about_queues(self, now: float, out: PoolEffects) -> None:
        for queue, ahead in self._ahead.items():
            if ahead.question_time() <= now:
                ahead.note_question(now)
                out.questions.append(QueueQuestion(self.key, queue, ahead.workers_own_queue, now))


def _has_been_patient(backfill: Waiter, passed: int, now: float) -> bool:
    return passed >= BACKFILL_PATIENCE_GRANTS and now - backfill.since >= BACKFILL_PATIENCE_SECONDS


def _announcement(grant: Grant) -> PoolGranted:
    return PoolGranted(grant.key, grant.run_id, grant.pool, grant.number, grant.time, bool(grant.is_paced))


def _was_taken_long_ago(run: Run, grant: Grant, now: float) -> bool:
    taken_time = run.current_try.start_time or run.current_try.completion_time or 0.0
    return was_taken_up(run, grant.try_number) and now - taken_time > pacing.LATE_PICKUP_SECONDS
