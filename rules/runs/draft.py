"""Holds the working copy that one transition changes, so that its arguments stay as they were."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace as copy

from ...messages.definition import Definition
from ...messages.names import format_step_id, split_key
from ...messages.states import FAILED_STATES, STOPPED_STATES, WAITING_STATES, State
from ..windows import Cover
from .effects import Prefetched, Quantity, Transition, TransitionContext
from .model import BackfillRecord, Run, Schedule
from .named_times import NamedTime, RepairSource

_NOT_PICKED_UP = WAITING_STATES | {"dispatching", "queued"}
_SETBACKS = FAILED_STATES | STOPPED_STATES | {"retrying", "skipped", "missed"}
# Each may hold a result of 256 KiB.
_ROWS_A_READ = 100


class Draft:
    """A schedule in the middle of a transition. Change a run only through `add`, `edit` or `move`."""

    __slots__ = (
        "active_runs",
        "by",
        "changed_steps",
        "context",
        "definition",
        "key",
        "now",
        "out",
        "prefetched",
        "ranges",
        "record",
        "tail",
        "to_send",
    )

    def __init__(self, schedule: Schedule, prefetched: Prefetched, context: TransitionContext) -> None:
        self.record = copy(schedule.record)
        if self.record.backfills:
            self.record.backfills = tuple(copy(backfill) for backfill in self.record.backfills)
        self.key = self.record.key
        self.definition = schedule.definition
        self.active_runs = schedule.active_runs.copy()
        self.tail = schedule.tail
        # Open rows that stand for many times, with the definition that made them. None outlasts the draft.
        self.ranges: tuple[tuple[Run, Definition], ...] = ()
        self.prefetched = prefetched
        self.context = context
        self.by: str | None = None  # the sender of the command that is being applied
        self.now = context.now
        # Until the transition ends, `out.schedule` is the schedule as it was.
        self.out = Transition(schedule, schedule.record)
        self.to_send: dict[str, Run] = {}
        self.changed_steps: dict[str, Run] | None = None  # until `steps.py` has followed them up

    @property
    def namespace(self) -> str:
        return split_key(self.key)[0]

    @property
    def name(self) -> str:
        return split_key(self.key)[1]

    @property
    def holder(self) -> Run | None:
        """Returns the run that has the slot."""
        return None if self.record.holder is None else self.active_runs[self.record.holder]

    @property
    def cover(self) -> Cover | None:
        """Returns the maintenance windows that apply to the schedule."""
        windows = self.context.windows
        return windows.cover(self.namespace, self.definition.labels) if windows else None

    @property
    def repair_source(self) -> RepairSource:
        assert self.prefetched.repairs is not None
        return self.prefetched.repairs

    @property
    def tail_size(self) -> int:
        return self.tail.size if self.tail else 0

    def waiting(self) -> list[Run]:
        """Returns the buffer: the active runs that have not been admitted, without those of the tail."""
        if self.record.pool_waiters is not None:
            return [run for run in self.active_runs.values() if run.attempt < 1 and not run.waits_for_pool]
        return [run for run in self.active_runs.values() if run.attempt < 1]

    def find(self, run_id: str) -> Run | None:
        return self.out.runs.get(run_id) or self.active_runs.get(run_id) or self.prefetched.runs.get(run_id)

    def read(self, run_ids: Sequence[str]) -> Iterator[Run]:
        """Yields those of the runs that exist, whether or not an input has named them."""
        for first in range(0, len(run_ids), _ROWS_A_READ):
            part, read_runs = run_ids[first : first + _ROWS_A_READ], self.prefetched.read_runs
            absent = [run_id for run_id in part if self.find(run_id) is None]
            stored = read_runs(absent) if absent and read_runs else {}
            yield from filter(None, (self.find(run_id) or stored.get(run_id) for run_id in part))

    def steps_of(self, run: Run, names: Iterable[str] | None = None) -> Iterator[Run]:
        """Yields the named steps of a run, or all of them."""
        if names is None:
            positions: Iterable[int] = range(1, run.step_count + 1)
        else:
            positions = map(self.definition_of(run).graph.positions.__getitem__, names)
        return self.read([format_step_id(self.key, run.nominal_time, run.suffix, each) for each in positions])

    def named_time(self, written: float | str) -> NamedTime:
        """Returns the time that a command names, with its rows as they were before the transition."""
        source, times = self.repair_source, self.definition.times
        return source.named_time(self.key, source.asked_time(written, times, self.now), times)

    def backfill(self, suffix: str) -> BackfillRecord | None:
        return next((backfill for backfill in self.record.backfills if backfill.suffix == suffix), None)

    def definition_of(self, run: Run) -> Definition:
        """Returns the definition that the run froze when it was admitted. For a step, it is its own part."""
        if run.definition_revision is None or run.definition_revision == self.record.definition_revision:
            frozen = self.definition
        elif run.definition_revision == self.out.schedule.record.definition_revision:
            frozen = self.out.schedule.definition
        else:
            # Only a retired schedule's are ever missing, and it has no open run.
            frozen = self.prefetched.definitions.get((self.key, run.definition_revision), self.definition)
        if run.graph is not None and run.graph.step in frozen.steps:
            return frozen.graph.definition_of(run.graph.step)
        return frozen

    def add(self, run: Run) -> Run:
        self.out.runs[run.run_id] = self.active_runs[run.run_id] = run
        self.out.moves.append((None, run.state))
        return run

    def edit(self, run: Run) -> Run:
        """Returns the draft's own copy of a run and its try, which will be written."""
        own = self.out.runs.get(run.run_id)
        if own is None:
            own = self.out.runs[run.run_id] = copy(run)
            own.current_try = copy(run.current_try)
            if run.run_id in self.active_runs:
                self.active_runs[run.run_id] = own
        if own.graph is not None and own.graph.step:
            self.changed_steps = self.changed_steps or {}
            self.changed_steps[own.run_id] = own
        return own

    def move(self, run: Run, state: State) -> Run:
        """Changes a run's state, and keeps what depends on it true."""
        run = self.edit(run)
        if state in _SETBACKS:
            self.record.setback_count += 1
        if run.graph is not None and run.graph.step:
            run.state = state  # the buffer, the backlog and backfills count only its run
            return run
        if run.suffix and (backfill := self.backfill(run.suffix)):
            backfill.ahead += (state in _NOT_PICKED_UP) - (run.state in _NOT_PICKED_UP)
            backfill.picked_up |= state == "running" or run.current_try.completion_time is not None
        self.out.moves.append((run.state, state))
        run.state = state
        if run.is_active:
            self.active_runs[run.run_id] = run
        else:
            self.active_runs.pop(run.run_id, None)
        return run

    def measure(self, quantity: Quantity, amount: float = 1, *labels: str) -> None:
        self.out.measures.append((quantity, amount, labels))
