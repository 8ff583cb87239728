"""Wakes a shard's waiting dependants when their upstreams change, and tells other shards of its own.

Whether a start may go is always read from the store. A message only says when to look, so a sweep over the
waiting dependants makes up for any that is lost.
"""

import math
from collections import deque
from collections.abc import Container, Iterator, Sequence

from ...broker.transport import Outgoing
from ...messages.internal import Item, UpstreamChanged, WatchUpstream
from ...messages.names import shard_of
from ...rules.runs.effects import Transition, Wake
from ...rules.runs.recovery import FUTURE_SECONDS
from ...rules.upstreams.model import Question, UpstreamEvidence
from ...rules.upstreams.readiness import answer
from ...store.store import Store
from ..runtime import envelopes

# A sweep begins this long after the last one ended, and looks at a page of schedules at a time.
SWEEP_SECONDS = 30.0
_PAGE_SECONDS = 5.0
_SCHEDULES_A_PAGE = 100
# News of more due times than this says only that any may have changed.
_MAX_CHANGED_TIMES = 100


class UpstreamWatch:
    def __init__(self, store: Store, shard: int, now: float) -> None:
        self._store = store
        self._shard = shard
        # For this shard's upstreams: the shards to tell, and the proofs that they have asked for.
        self.watchers: dict[str, set[int]] = {}
        for key, other in store.upstreams.shards_with_dependants(shard):
            self.watchers.setdefault(key, set()).add(other)
        self._proofs_owed: dict[tuple[str, int], float] = {}
        self.proof_time = math.inf
        # For its dependants. `news` stays until the dependant's transition, which may wait as bulk work.
        self.news: dict[str, set[tuple[str, int]] | None] = {}
        self._applied_until: dict[str, float] = {}
        self._watched: set[str] = set()
        self.sweep_time = now
        self._unswept: deque[str] = deque()
        self._to_send: dict[int, list[Item]] = {}

    def take_in(self, items: Sequence[WatchUpstream | UpstreamChanged], now: float) -> Iterator[Wake]:
        """Takes other shards' messages, and yields a wake for each dependant that they concern."""
        changes: dict[str, list[UpstreamChanged]] = {}
        for item in items:
            if isinstance(item, WatchUpstream):
                self._add_watcher(item)
            else:
                changes.setdefault(item.key, []).append(item)
                # A proof from before the clock jumped back says nothing of the events since.
                if self._applied_until.get(item.key, 0.0) < item.applied_until <= now + FUTURE_SECONDS:
                    self._applied_until[item.key] = item.applied_until
        for upstream, keys in self._store.upstreams.waiting_dependants_of(changes, self._shard).items():
            is_any = any(change.times is None for change in changes[upstream])
            times = {(upstream, time) for change in changes[upstream] for time in change.times or ()}
            for key in keys:
                earlier = self.news.get(key, set())
                self.news[key] = None if is_any or earlier is None else earlier | times
                yield Wake(key)

    def sweep(self, now: float) -> list[Wake]:
        """Returns the wakes of the sweep's next page. Sweeps stop once no dependant waits."""
        if now < self.sweep_time:
            return []
        if not self._unswept:
            self._unswept += self._store.upstreams.waiting_dependants(self._shard)
            self._watched, self._applied_until = set(), {}
        keys = [self._unswept.popleft() for _ in range(min(len(self._unswept), _SCHEDULES_A_PAGE))]
        self.sweep_time = now + (_PAGE_SECONDS if self._unswept else SWEEP_SECONDS if keys else math.inf)
        self.news |= dict.fromkeys(keys)
        return [Wake(key) for key in keys]

    def evidence(self, questions: Sequence[Question]) -> UpstreamEvidence:
        findings = answer(questions, self._store.upstreams) if questions else {}
        return UpstreamEvidence(self.news, findings, self._applied_until)

    def note(self, transition: Transition, now: float) -> None:
        """Follows up the transition of a schedule that may be a dependant, an upstream or both."""
        key = transition.schedule.record.key
        self.news.pop(key, None)
        if transition.schedule.definition.after:
            self._note_dependant(transition, now)
        if key in self.watchers:
            self._note_upstream(transition)

    def _note_dependant(self, transition: Transition, now: float) -> None:
        """Asks for news of the upstreams that a schedule's starts still wait for, and for proofs."""
        waits = (run.upstream_wait for run in transition.schedule.active_runs.values())
        awaited = {each.key for wait in waits if wait for each in wait.progress}
        for key in sorted(awaited - self._watched):
            self._send(shard_of(key, self._store.shard_count), WatchUpstream(key, self._shard))
        for key in transition.proofs_wanted:
            self._send(shard_of(key, self._store.shard_count), WatchUpstream(key, self._shard, now))
        self._watched |= awaited
        if awaited:
            self.sweep_time = min(self.sweep_time, now + SWEEP_SECONDS)

    def _note_upstream(self, transition: Transition) -> None:
        """Tells the shards that watch a schedule which of its due times may have been settled."""
        key, runs = transition.schedule.record.key, transition.runs.values()
        times = {run.nominal_time for run in runs if not (run.is_open or run.is_trigger or run.step)}
        is_any = bool(transition.revisions) or len(times) > _MAX_CHANGED_TIMES
        if times or is_any:
            for shard in self.watchers[key]:
                self._send(shard, UpstreamChanged(key, None if is_any else tuple(sorted(times))))

    def messages(self, watermark: float, unapplied: Container[str]) -> Iterator[Outgoing]:
        """Yields what to send once the turn has committed. The `unapplied` schedules have inputs waiting."""
        if self.proof_time <= watermark:
            for (key, shard), time in list(self._proofs_owed.items()):
                if time <= watermark:
                    del self._proofs_owed[key, shard]
                    if key not in unapplied:  # or else it is asked for again
                        self._send(shard, UpstreamChanged(key, (), watermark))
            self.proof_time = min(self._proofs_owed.values(), default=math.inf)
        to_send, self._to_send = self._to_send, {}
        for shard, items in to_send.items():
            yield from envelopes.to_invoker(shard, list(dict.fromkeys(items)))

    def _add_watcher(self, watch: WatchUpstream) -> None:
        shards = self.watchers.setdefault(watch.key, set())
        if watch.shard not in shards:
            shards.add(watch.shard)
            # It may have changed since the other shard read it.
            self._send(watch.shard, UpstreamChanged(watch.key))
        if watch.proof_time is not None:
            # The earliest, not the first: one from before the clock jumped back must not hold up the rest.
            owed = self._proofs_owed.get((watch.key, watch.shard), math.inf)
            self._proofs_owed[watch.key, watch.shard] = min(owed, watch.proof_time)
            self.proof_time = min(self.proof_time, watch.proof_time)

    def _send(self, shard: int, item: Item) -> None:
        self._to_send.setdefault(shard, []).append(item)
