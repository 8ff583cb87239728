"""Collects what one turn's transitions on a shard leave to be done once they have committed."""

import math

from ...messages.internal import Changed, Item, Requested
from ...messages.names import split_key
from ...messages.states import State
from ...rules.runs.effects import Measure, Reply, Transition


class PendingEffects:
    """Reads each transition once, while the processor still has it in its cache, and then lets it go."""

    def __init__(self, generator_horizon: float) -> None:
        self._generator_horizon = generator_horizon
        self.orders: list[Item] = []
        self.replies: list[tuple[Requested, Reply]] = []
        self.for_generator: list[Item] = []
        self.measures: dict[tuple[str, str], list[Measure]] = {}  # by namespace and backend
        self.moves: list[tuple[State | None, State]] = []
        self.wake_time = math.inf
        self.has_notices = False
        self.has_dirty_marks = False

    def add(self, transition: Transition) -> None:
        record = transition.schedule.record
        self.orders += transition.orders
        self.replies += transition.replies
        self.moves += transition.moves
        self.for_generator += transition.backfills_wanted
        # A later time is left to the generator's sweep, and a timer that is out of date does no harm.
        if transition.generator_is_stale and (record.next_time or math.inf) < self._generator_horizon:
            self.for_generator.append(Changed(record.key))
        if transition.measures:
            labels = split_key(record.key)[0], transition.schedule.definition.backend
            self.measures.setdefault(labels, []).extend(transition.measures)
        if record.wake_time is not None and record.wake_time < self.wake_time:
            self.wake_time = record.wake_time
        for run in transition.runs.values():
            if run.wake_time is not None and run.wake_time < self.wake_time:
                self.wake_time = run.wake_time
        if transition.notices:
            self.has_notices = True
        if transition.dirty_times:
            self.has_dirty_marks = True
