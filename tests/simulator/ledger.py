"""The auditor's copy of all that has been committed, beside the definitions as their owners sent them."""

from collections import defaultdict
from typing import NamedTuple

from dueline.rules.runs.model import Revision, Run
from dueline.store.records import unpack_definition, unpack_revision
from dueline.store.shard.rows import RevisionRow

SENT_STATES = ("dispatching", "queued", "running")


class Change(NamedTuple):
    """A row of the ledger before a commit, if it had one, and after it."""

    before: Run | None
    run: Run

    @property
    def begins(self) -> bool:
        return self.run.attempt >= 1 and (self.before is None or self.before.attempt < 1)

    @property
    def closes(self) -> bool:
        return not self.run.is_open and (self.before is None or self.before.is_open)

    @property
    def sends_a_try(self) -> bool:
        before, run = self
        is_out = before is not None and before.state in SENT_STATES
        return run.state in SENT_STATES and not (is_out and try_of(before) == try_of(run))


class Ledger:
    def __init__(self) -> None:
        # Each schedule's definitions as they were sent. A `description` is a place in its list.
        self.sent: dict[str, list[dict]] = {}
        self.revisions: defaultdict[str, list[Revision]] = defaultdict(list)
        self._definitions: dict[tuple[str, int], dict] = {}
        # Runs and steps alike, by id.
        self.runs: dict[str, Run] = {}
        self.open_runs: dict[str, Run] = {}
        # By a run's id and then by name.
        self.steps: defaultdict[str, dict[str, Run]] = defaultdict(dict)
        # By schedule and due time, and then by id. Steps and triggers are left out.
        self._of_time: defaultdict[tuple[str, int], dict[str, Run]] = defaultdict(dict)
        # Runs that a reset removed. Their workers may still be about when they are made again.
        self.forgotten: set[str] = set()

    def add_revision(self, row: RevisionRow) -> None:
        self.revisions[row.key].append(unpack_revision(row.record))
        if row.definition is not None:
            place = int(unpack_definition(row.definition).description)
            self._definitions[row.key, row.revision] = self.sent[row.key][place]

    def add(self, run: Run) -> Change:
        before, self.runs[run.run_id] = self.runs.get(run.run_id), run
        if run.is_open:
            self.open_runs[run.run_id] = run
        else:
            self.open_runs.pop(run.run_id, None)
        if run.step:
            self.steps[run.parent_id][run.step] = run
        elif not is_trigger(run):
            self._of_time[key_of(run), run.nominal_time][run.run_id] = run
        return Change(before, run)

    def forget_after(self, key: str, time: int) -> None:
        """Follows a reset, after which the times that a leap ran through are due again."""
        for run_id, run in list(self.runs.items()):
            if key_of(run) == key and not run.manual and run.nominal_time > time:
                del self.runs[run_id]
                for index in (self.open_runs, self.steps, self._of_time[key, run.nominal_time]):
                    index.pop(run_id, None)
                self.forgotten.add(run_id)

    def runs_of(self, key: str, time: int) -> list[Run]:
        """Returns the runs that count for a due time, oldest first."""
        return list(self._of_time[key, time].values())

    def definition(self, key: str, revision: Revision | None = None) -> dict:
        """Returns the definition of a revision, by default the latest."""
        return self._definitions[key, (revision or self.revisions[key][-1]).definition_revision]

    def definition_of(self, run: Run) -> dict:
        """Returns the definition that a run froze, or the one in force if it has not begun."""
        key = key_of(run)
        number = (self.runs[run.parent_id] if run.step else run).definition_revision
        return self.definition(key) if number is None else self._definitions[key, number]

    def job_of(self, run: Run) -> dict:
        """Returns the keys that apply to a run's or a step's own start."""
        definition = self.definition_of(run)
        return {**definition, **definition["steps"][run.step]} if run.step else definition

    def has_steps(self, run: Run) -> bool:
        """Says whether a row is a run that has begun, and whose steps do its work."""
        return not run.step and run.attempt >= 1 and "steps" in self.definition_of(run)


def key_of(run: Run) -> str:
    return run.run_id.partition("@")[0]


def try_of(run: Run) -> tuple[str, int]:
    return run.run_id, run.current_try.number


def is_trigger(run: Run) -> bool:
    return run.suffix.startswith("t")


def is_rerun(run: Run) -> bool:
    return run.suffix.startswith("r")


def follows(run: Run) -> tuple[str, ...]:
    """Returns the ids of the upstreams' reruns whose cascades have reached a run."""
    return run.repair.follows if run.repair else ()


def waits_for(run: Run, kind: str) -> list[str]:
    """Returns the names of the windows, upstreams or pools that hold a start."""
    return [each.name for each in run.waiting_for if each.kind == kind and run.is_open]


def has_passed_gate(run: Run) -> bool:
    """Says whether a run has begun, or waits only for its pool."""
    return run.attempt >= 1 or bool(waits_for(run, "pool"))


def holds_slot(run: Run) -> bool:
    return run.is_open and has_passed_gate(run) and not run.step and run.policy != "allow_all"
