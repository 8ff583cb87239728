"""Sizes and thresholds that each seed draws afresh, so that a small world takes the paths of a large one."""

import contextlib
import functools
import importlib
import random
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType

# Each constant of the product, with the small values that may stand in for it.
SMALL_VALUES = {
    "actors.invoker.bursts._DUE_TIMES_A_BATCH": (1, 2),
    "actors.runtime.outbox_relay._NOTICES_AT_ONCE": (1, 3),
    "actors.runtime.outbox_relay._NOTICES_AFTER_FAILURE": (1,),
    "actors.invoker.bulk_work._MAX_ROWS_OF_TIMERS": (1,),
    "actors.invoker.bulk_work._MAX_SENDING_BYTES": (1, 2_000),
    "actors.invoker.bulk_work._ROWS_A_TURN": (1, 5),
    "actors.gateway.handler._MAX_UNFORWARDED": (1, 2),
    "actors.generator._MAX_STARTS_A_TURN": (1, 3),
    "actors.generator._MAX_SWEEP_ROWS": (3,),
    "actors.invoker.shard._MAX_TIMERS_A_TURN": (1, 2),
    "actors.runtime.envelopes._MAX_BATCH_BYTES": (100, 400),
    "actors.runtime.envelopes._MAX_BATCH_ITEMS": (1, 2),
    "actors.monitor._MAX_SCHEDULES_A_TURN": (1, 2),
    "actors.monitor._MAX_DUE_A_TURN": (1, 5),
    "actors.invoker.cache._MAX_OTHER_RUNS": (0, 3),
    "actors.invoker.cache._MAX_SCHEDULES": (0, 3),
    "actors.invoker.cache._MAX_PREPARED": (0, 3),
    "actors.put_off_events.MAX_LISTS": (1, 2),
    "actors.runtime.supervisor._MAX_TURN_BYTES": (1, 300),
    "rules.runs.backfills._ROOM_WHEN_SERIAL": (1, 2),
    "rules.runs.backfills._SHARED_ROOM": (6, 8),
    "rules.runs.backfills._V1_STARTS_A_PASS": (1,),
    "rules.runs.generation._MAX_BACKFILL_CANDIDATES": (1, 2),
    "rules.runs.buffer.MAX_SINGLE_ROWS": (0, 2),
    "actors.invoker.buffer_tail._HEAD_STARTS": (1, 2),
    "actors.invoker.bursts.SHARD_PREFETCH": (1, 2, 5),
    "actors.invoker.bursts._DUE_TIMES_A_TURN": (1, 2),
    "actors.invoker.bursts._OTHER_ITEMS_A_TURN": (1, 3),
    # A few starts then last as long as a real burst.
    "actors.invoker.timing.SECONDS_A_START": (1.0,),
    # Below 0, every transition is bulk work and every start is large.
    "actors.invoker.bulk_work.MAX_LIGHT_ROWS": (-1, 0),
    "rules.runs.dispatch._MAX_SENDING_BYTES": (1, 2),
}
PIPELINE_VALUES = {
    "actors.invoker.pool_hints._MAX_RUNS_A_HINT": (1,),
    "actors.invoker.window_watch.MAX_WAKES_A_TURN": (1, 2),
    "rules.pools.pool.BACKFILL_PATIENCE_GRANTS": (1,),
    "rules.pools.pool.BACKFILL_PATIENCE_SECONDS": (2.0,),
    "rules.pools.pool.MAX_GRANTS_A_TURN": (1, 2),
    "rules.runs.steps.MAX_RELEASED_BYTES": (1,),
    "actors.invoker.upstream_watch._MAX_CHANGED_TIMES": (0,),
    "rules.upstreams.readiness._TIMES_A_READ": (1, 2),
}
# Only together do these make a few schedules queue up as bulk work.
_BULK_VALUES = {
    "actors.invoker.bulk_work._ROWS_A_TURN": 0,
    "rules.runs.buffer.MAX_SINGLE_ROWS": 0,
    "actors.invoker.buffer_tail._HEAD_STARTS": 1,
    "actors.invoker.bulk_work.MAX_LIGHT_ROWS": -1,
}
# Only together do these make a single claim put off confirms and completions.
_PUTTING_OFF_VALUES = {
    "actors.invoker.timing.LONG_LIST_ITEMS": 1,
    "actors.invoker.timing.CLAIMS_GAP_SECONDS": 2.0,
    "actors.invoker.timing.CONFIRMS_GAP_SECONDS": 2.0,
    "actors.put_off_events._CLAIMS_OF_A_BURST": 1,
}
BUFFER_SIZE = "rules.runs.model.MAX_WAITING_STARTS"
_SMALL_PREFETCHES = (1, 2, 5)


class Tuning:
    def __init__(self, chance: random.Random, *, is_bulk: bool, has_pipelines: bool) -> None:
        self._chance = chance
        # Some seeds keep every real value, and some keep few.
        self._share = chance.choice((0, 0.25, 0.25, 0.7))
        choices = SMALL_VALUES | (PIPELINE_VALUES if has_pipelines else {})
        self.constants: dict[str, float] = {
            name: chance.choice(values) for name, values in choices.items() if self._is_small()
        }
        if has_pipelines:
            # At its real value, most waits would time out before a sweep could repair a lost message.
            self.constants["actors.invoker.upstream_watch.SWEEP_SECONDS"] = 5.0
        self.puts_off = chance.random() < 0.25
        if self.puts_off:
            self.constants |= _PUTTING_OFF_VALUES
        if is_bulk:
            self.constants |= _BULK_VALUES

    def prefetch(self, real: int) -> int:
        """Draws the prefetch of one subscription to a queue that is not a shard's."""
        return self._chance.choice(_SMALL_PREFETCHES) if self._is_small() else real

    def _is_small(self) -> bool:
        return self._chance.random() < self._share


@contextlib.contextmanager
def applied(constants: Mapping[str, float]) -> Iterator[None]:
    """Sets the constants for a while. One that the product does not have is an error."""
    with contextlib.ExitStack() as undo:
        for path, value in constants.items():
            name = path.rpartition(".")[2]
            for module in _modules_with(path):
                undo.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, value)
        yield


@functools.cache
def _modules_with(path: str) -> list[ModuleType]:
    """Returns the module that defines a constant, and those that have imported it."""
    home_name, _, name = f"dueline.{path}".rpartition(".")
    home = importlib.import_module(home_name)
    value = getattr(home, name)
    if name.startswith("_"):
        return [home]
    product = [module for each, module in sys.modules.items() if each.startswith("dueline.")]
    return [module for module in product if vars(module).get(name) is value]
