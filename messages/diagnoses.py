"""What `why` and `doctor` answer."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from .replies import EarlierTry, RunRecord, StepRecord, WaitingFor
from .starts import MissingUpstream
from .states import Cause, Reason, State
from .violations import Violation, ViolationType

# "recorded" when the ledger has a row for the time. Each of the others says why it has none.
Outcome = Literal[
    "recorded",
    "future",
    "held_by_jitter",
    "overdue",
    "paused",
    "exhausted",
    "deleted",
    "before_creation",
    "before_start",
    "after_end",
    "excluded",
    "never_due",
    "pruned",
    "cursor_in_future",
]
Phase = Literal[
    "generate", "window", "upstream", "overlap_wait", "pool", "callback", "publish", "pickup", "run"
]

FindingCode = Literal[
    "unowned_shard",
    "cursor_in_future",
    "generator_late",
    "publish_late",
    "no_consumers",
    "start_vanished",
    "slow_pickup",
    "slow_completions",
    "buffer_overruns",
    "run_open_too_long",
    "job_outlasts_interval",
    "backfill_holds_slot",
    "failing_runs",
    "deadlines_breached",
    "dead_letters",
    "wrong_clock",
    "missed_runs",
    "long_pause",
    "nothing_selected",
    "logs_unavailable",
    "blocked_dependants",
    "unknown_pool",
    "pool_full",
    "in_window",
    "unknown_upstream",
    "upstream_cycle",
]
# The first release's SDK refuses a code that it does not know. Without `all_codes`, it gets the nearest.
NEAREST_FIRST_CODES: dict[FindingCode, FindingCode] = {
    "wrong_clock": "unowned_shard",
    "missed_runs": "failing_runs",
    "long_pause": "failing_runs",
    "blocked_dependants": "failing_runs",
    "nothing_selected": "failing_runs",
    "logs_unavailable": "dead_letters",
    "unknown_pool": "no_consumers",
    "pool_full": "slow_pickup",
    "in_window": "failing_runs",
    "unknown_upstream": "failing_runs",
    "upstream_cycle": "failing_runs",
}
# An "info" may well be harmless, and does not make a system unhealthy.
Severity = Literal["critical", "warning", "info"]
# Dueline or its broker; the workers; the schedule or its job; whoever sent a message.
Fault = Literal["system", "workers", "schedule", "sender"]


class Span(Struct, frozen=True):
    """One phase of a run. While it lasts, `end_time` is null and `seconds` counts up to now."""

    phase: Phase
    start_time: datetime
    end_time: datetime | None
    seconds: float


class DeadlineStatus(Struct, frozen=True, kw_only=True):
    step: str | None
    violation_type: ViolationType
    expected_time: datetime
    status: Literal["pending", "met", "breached"]
    happened_time: datetime | None = None


class ChainLink(Struct, frozen=True, kw_only=True):
    """A run or a step in a chain of waits. `run_id` and `state` are null where it has no row."""

    namespace: str
    schedule: str
    step: str | None = None
    nominal_time: datetime
    run_id: str | None = None
    state: State | None = None
    reason: Reason | None = None
    usual_seconds: float | None = None
    # By when it must start, or had to, for the deadlines of the time that is explained.
    latest_start_time: datetime | None = None


class Explanation(Struct, frozen=True, kw_only=True):
    """What became of one time. It begins with the fields of a run, which are null where no run exists."""

    run_id: str | None = None
    namespace: str
    schedule: str
    nominal_time: datetime | None = None
    actual_time: datetime | None = None
    desired_time: datetime | None = None
    attempt: int | None = None
    try_number: int | None = None
    manual: bool | None = None
    state: State | None = None
    reason: Reason | None = None
    cause: Cause | None = None
    blocked_by: str | None = None
    sent_time: datetime | None = None
    start_time: datetime | None = None
    close_time: datetime | None = None
    count: int | None = None
    last_nominal_time: datetime | None = None
    backfill_id: str | None = None
    worker: str | None = None
    progress: Any = None
    result: Any = None
    error: str | None = None
    earlier_tries: list[EarlierTry] = []
    steps: dict[str, StepRecord] = {}
    waiting_for: list[WaitingFor] = []
    missing_upstream: list[MissingUpstream] = []
    requested_by: str | None = None
    stopped_by: str | None = None
    rerun_of: str | None = None
    skip_time: datetime | None = None
    skip_note: str | None = None
    # A trigger's own. It is null for a run that had the schedule's.
    input: Any = None

    # The time explained. It differs from `nominal_time` inside a row that stands for a range.
    time: datetime
    timezone: str
    outcome: Outcome
    explanation: str
    advice: list[str] = []
    timeline: list[Span] = []
    deadlines: list[DeadlineStatus] = []
    violations: list[Violation] = []
    # From this time back to the root, each held up by the next. It is empty outside a pipeline.
    chain: list[ChainLink] = []
    # Backfills and triggers of the same nominal time.
    manual_runs: list[RunRecord] = []
    previous_due_time: datetime | None = None
    next_due_time: datetime | None = None
    # Whether `read_log` has output of the run.
    has_log: bool = False


class Affected(Struct, frozen=True):
    """A schedule that a finding is about. `run_id` is a run that shows it, to ask `why` about."""

    namespace: str
    schedule: str
    detail: str
    run_id: str | None = None
    cause: Cause | None = None
    since: datetime | None = None
    until: datetime | None = None
    dependants: list[str] = []  # as NAMESPACE/NAME, the schedules that it holds up


class Finding(Struct, frozen=True, kw_only=True):
    """`schedules` holds the worst few of the `schedule_count` that were found.

    One that is over has `ongoing` false, its end in `until`, and the severity "info".
    """

    code: FindingCode
    severity: Severity
    fault: Fault
    summary: str
    evidence: list[str]
    schedules: list[Affected] = []
    schedule_count: int = 0
    remedy: str
    ongoing: bool = True
    since: datetime | None = None  # null where nothing records it
    until: datetime | None = None
    namespaces: dict[str, int] = {}  # schedules in each; beside worse ones, those at "info" do not count


class Diagnosis(Struct, frozen=True, kw_only=True):
    """The findings, worst first. `sampled` names each thing that was read only in part."""

    time: datetime
    since: datetime
    healthy: bool
    findings: list[Finding]
    schedules_examined: int
    runs_examined: int
    queues_examined: int
    sampled: list[str] = []
