"""What the audit compares: what was asked for, what Dueline recorded, and what the workers did."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Execution:
    """One call of the task. If its worker was killed meanwhile, it has no status and no end."""

    token: str
    run_id: str
    try_number: int
    pid: int
    began: float
    ended: float = math.inf
    status: str | None = None
    # A step's: the tokens of its predecessors.
    results: dict[str, str] = field(default_factory=dict)


@dataclass
class Disconnection:
    """A time in which these workers were dead, frozen or without their broker, so their word came late."""

    pids: set[int]
    began: float
    ended: float


@dataclass
class Evidence:
    definitions: dict[str, dict]
    due_times: dict[str, range]
    backfilled_times: dict[str, list[int]]
    runs: list
    violations: list
    executions: list[Execution]
    # Each (run_id, try_number) that was sent `terminate`, as happens when it is judged lost or timed out.
    # A late completion corrects the ledger, and then this is the only trace of the verdict.
    terminated_tries: set[tuple[str, int]] = field(default_factory=set)
    killed_pids: set[int] = field(default_factory=set)
    disconnections: list[Disconnection] = field(default_factory=list)
    dead_letters: int = 0
    node_faults: list[str] = field(default_factory=list)
    # Each step as a record like a run's, with all its tries.
    steps: list = field(default_factory=list)
    pool_slots: int = 0
    # As they were listed once everything had closed.
    pools: list = field(default_factory=list)

    def rows_by_id(self):
        return {row.run_id: row for row in (*self.runs, *self.steps)}

    def executions_by_id(self):
        executions = defaultdict(list)
        for execution in self.executions:
            executions[execution.run_id].append(execution)
        return executions

    def was_given_up(self, row, execution):
        """Says whether this try of a run or a step was judged lost or timed out, at least for a while."""
        states = {each.try_number: each.state for each in (*row.earlier_tries, row)}
        return (
            states.get(execution.try_number) in ("lost", "timed_out")
            or (row.run_id, execution.try_number) in self.terminated_tries
        )


def read_journal(path):
    executions = {}
    for entry in map(json.loads, path.read_text().split("\n")[:-1]):
        time = entry.pop("time")
        if "status" in entry:
            execution = executions[entry["token"]]
            execution.ended, execution.status = time, entry["status"]
        else:
            executions[entry["token"]] = Execution(began=time, **entry)
    return list(executions.values())
