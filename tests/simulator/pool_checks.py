"""Checks each pool's limits, against the tries that the ledger has out and the starts that workers get."""

import math
from collections import defaultdict

import msgspec

from dueline.rules.pools.model import StoredPool
from dueline.rules.runs.model import Run
from dueline.store.shard.rows import Changes
from tests.simulator.ledger import SENT_STATES, Change, Ledger, key_of, try_of, waits_for
from tests.simulator.shared_limits import Shared
from tests.simulator.stage import BrokenPromise, Stage

_NEVER_PUT, _DELETED = {"slots": 0}, {}
# A pool's owner makes up for this much lateness, and counts a start again that is taken later than this.
_MADE_UP_SECONDS = 0.1
_PROMPT_SECONDS = 1.0


class PoolChecks:
    def __init__(self, stage: Stage, ledger: Ledger, pools: list[Shared]) -> None:
        self._stage = stage
        self._ledger = ledger
        self._pools = {pool.key: pool for pool in pools}
        # Each pool's definitions in the order in which they took effect.
        self._limits: dict[str, list[dict]] = {key: [_NEVER_PUT] for key in self._pools}
        # For each try and pool, the place in that list of the definition under which it began to wait.
        self._asked: dict[tuple[str, int, str], int] = {}
        self._taken: set[tuple[str, int]] = set()
        # When workers got each pool's starts, by the steady clock, with their queues, those places and runs.
        self._receipts: defaultdict[str, list[tuple[float, str, int, str]]] = defaultdict(list)
        # By the steady clock, since when a pool has had a waiter and a free slot, and has let nothing go.
        self.idle_since: dict[str, float] = {}

    def on_rows(self, rows: Changes) -> None:
        for row in rows.pools:
            key, stored = (
                row.key.removeprefix("pool:"),
                msgspec.msgpack.decode(row.record, type=StoredPool).definition,
            )
            definition = self._pools[key].definitions[int(stored.description)] if stored else _DELETED
            if definition is not self._limits[key][-1]:
                self._limits[key].append(definition)
                self._stage.note("pool: changed" if stored else "pool: deleted", key, definition)

    def on_commit(self, changes: list[Change]) -> None:
        if not self._pools:
            return
        served = {}
        for change in changes:
            run = change.run
            if (pool := self.pool_of(run)) and (change.sends_a_try or waits_for(run, "pool")):
                self._asked.setdefault((*try_of(run), pool), len(self._limits[pool]) - 1)
                if change.sends_a_try:
                    served[pool] = run
        holders, waiters = defaultdict(list), defaultdict(list)
        for run in self._ledger.open_runs.values():
            if run.state in SENT_STATES or waits_for(run, "pool"):
                (holders if run.state in SENT_STATES else waiters)[self.pool_of(run)].append(run)
        for pool, run in served.items():
            self._check_slots(pool, run, holders[pool])
            self.idle_since.pop(pool, None)
        for pool, limits in self._limits.items():
            if waiters[pool] and len(holders[pool]) < limits[-1].get("slots", math.inf):
                self.idle_since.setdefault(pool, self._stage.steady_time)
            else:
                self.idle_since.pop(pool, None)
            if pool in served and waiters[pool] and pool not in self.idle_since:
                self._stage.reached["pool: is full, and more wait"] += 1

    def on_start(self, start: dict, queue: str) -> None:
        """Checks the rate at which workers get starts. Each work queue may have one that has been held up."""
        run, stage = self._ledger.runs[start["run_id"]], self._stage
        identity = run.run_id, start["try_number"]
        if not (pool := self.pool_of(run)) or identity in self._taken:
            return
        self._taken.add(identity)
        receipts = self._receipts[pool] = [each for each in self._receipts[pool] if self._may_begin(each[3])]
        receipts.append((stage.steady_time, queue, self._asked[*identity, pool], run.run_id))
        for place in range(len(receipts) - 1) if stage.has_sound_clocks else ():
            times, queues, asked, _ = zip(*receipts[place:], strict=True)
            rate = max(_rate_of(each) for each in self._limits[pool][min(asked) :] if each is not _NEVER_PUT)
            if rate < math.inf:
                stage.reached["pool: starts are spaced by a rate"] += len(times) == 2
                seconds = times[-1] - times[0]
                if len(times) > len(set(queues)) + rate * (seconds + _PROMPT_SECONDS + _MADE_UP_SECONDS):
                    raise BrokenPromise("no pool is over its rate", f"{pool}: {len(times)} in {seconds:g} s")

    def _may_begin(self, run_id: str) -> bool:
        """A job that claims never begins if its run was stopped before any claim was granted."""
        run = self._ledger.runs.get(run_id)
        if run is None or run.is_open or not run.stop or run.earlier_tries or run.current_try.claim:
            return True
        return not self._ledger.job_of(run).get("claims")

    def pool_of(self, run: Run) -> str | None:
        name = None if self._ledger.has_steps(run) else self._ledger.job_of(run).get("pool")
        return name and f"{key_of(run).partition('/')[0]}/{name}"

    def _check_slots(self, pool: str, run: Run, holders: list[Run]) -> None:
        """The holder that was let in last was let in under a limit from no earlier than the last to ask."""
        since = max(self._asked[*try_of(each), pool] for each in holders)
        if len(holders) > max(each.get("slots", math.inf) for each in self._limits[pool][since:]):
            raise BrokenPromise("no pool is over its limit", f"{pool}: {[each.run_id for each in holders]}")
        what = "a retry" if run.current_try.number > 1 else "a step" if run.step else "a run"
        self._stage.reached[f"pool: lets {what} in"] += 1
        owners = {self._stage.owner_of(key) for key in (f"pool:{pool}", key_of(run))}
        self._stage.reached.update(["pool: lets in a start of another node"] * (len(owners) > 1))


def _rate_of(definition: dict) -> float:
    return int(definition["rate"].removesuffix("/m")) / 60 if "rate" in definition else math.inf
