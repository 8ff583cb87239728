"""The rows that a commit writes, and the keys of those that it removes. Each field is named as its column."""

from typing import NamedTuple

from msgspec import Struct

from ...messages.names import RunKey
from ...rules.pools.model import Grant, Waiter


class TableRow(Struct, gc=False):
    """A row to write. Its primary key comes first, unless the database assigns it."""


class ScheduleRow(TableRow):
    key: str
    shard: int
    status: str
    revision: int
    definition_revision: int
    cursor: int
    next_time: float | None
    wake_time: float | None
    idle_since: float | None
    record: bytes


class ScheduleAdvance(TableRow):
    key: str
    cursor: int
    next_time: float
    record: bytes


class ScheduleRecordChange(TableRow):
    key: str
    record: bytes


class RevisionRow(TableRow):
    key: str
    revision: int
    after_time: int
    record: bytes
    definition: bytes | None


class LabelRow(TableRow):
    key: str
    name: str
    value: str


class DependencyRow(TableRow):
    key: str
    upstream: str
    shard: int
    upstream_hash: int


class RunRow(TableRow):
    nominal_time: int
    key: str
    suffix: str
    shard: int
    state: str
    in_line: int
    wake_time: float | None
    sent_time: float | None
    close_time: float | None
    record: bytes


class StepRunRow(TableRow):
    nominal_time: int
    key: str
    suffix: str
    position: int
    shard: int
    state: str
    wake_time: float | None
    sent_time: float | None
    close_time: float | None
    record: bytes


class ReplyRow(TableRow):
    key: str
    request_id: str
    shard: int
    time: float
    reply: bytes


class DirtyMarkRow(TableRow):
    shard: int
    key: str
    nominal_time: int | None


class DeadlineRow(TableRow):
    key: str
    shard: int
    wake_time: float | None
    record: bytes


class AncestorMarkRow(TableRow):
    key: str
    ancestor: str
    nominal_time: int
    fingerprint: int
    shard: int


class LatestStartRow(TableRow):
    dependant: str
    key: str
    nominal_time: int
    step: str
    time: float


class ViolationRow(TableRow):
    nominal_time: int
    key: str
    violation_type: str
    step: str
    shard: int
    day: str
    detected_time: float
    retracted: int
    margin: float | None
    record: bytes


class TallyRow(TableRow):
    day: str
    key: str
    step: str
    violation_type: str
    outcome: str
    shard: int
    count: int
    first_time: int
    last_time: int
    margin: float | None
    margin_time: int


class TroubleRow(TableRow):
    kind: str
    key: str
    shard: int
    success_time: float  # the schedule's last; a row that began before it begins anew
    since: float
    time: float
    nominal_time: int
    run_id: str | None
    outcome: str
    cause: str | None


class NoticeRow(TableRow):
    shard: int
    sender: str
    time: float
    notice_id: str
    routing_key: str
    body: bytes


class HistoryRow(TableRow):
    shard: int
    time: float
    kind: str
    key: str
    sender: str | None
    record: bytes


class MetadataRow(TableRow):
    shard: int
    record: bytes


class WindowRow(TableRow):
    version: int
    record: bytes


class WindowVersionRow(TableRow):
    shard: int
    version: int


class PoolRow(TableRow):
    key: str
    shard: int
    record: bytes


class ViolationKey(NamedTuple):
    nominal_time: int
    key: str
    violation_type: str
    step: str


class TallyKey(NamedTuple):
    day: str
    key: str
    step: str
    violation_type: str
    outcome: str


class ReplyKey(NamedTuple):
    key: str
    request_id: str
    time: float  # so that a later reply to the same request stays


class TroubleKey(NamedTuple):
    kind: str
    key: str
    time: float  # so that one that has happened again stays


class NoticeKey(NamedTuple):
    shard: int
    sender: str
    time: float
    notice_id: str


class Reset(NamedTuple):
    """A schedule whose automatic runs, violations and totals after a nominal time are removed."""

    shard: int
    key: str
    nominal_time: int


class Changes(Struct):
    """Everything that a commit removes and writes."""

    resets: list[Reset] = []
    keys_losing_revisions: list[str] = []
    keys_losing_labels: list[str] = []
    removed_revisions: list[tuple[str, int]] = []  # key, number
    removed_runs: list[RunKey] = []
    runs_losing_steps: list[RunKey] = []
    removed_violations: list[ViolationKey] = []
    removed_tallies: list[TallyKey] = []
    removed_replies: list[ReplyKey] = []
    removed_dirty_marks: list[tuple[int, int]] = []  # shard, id
    removed_notices: list[NoticeKey] = []
    removed_troubles: list[TroubleKey] = []
    removed_history: list[tuple[int, int]] = []  # shard, id
    schedules: list[ScheduleRow] = []
    schedule_advances: list[ScheduleAdvance] = []
    schedule_records: list[ScheduleRecordChange] = []
    revisions: list[RevisionRow] = []
    labels: list[LabelRow] = []
    runs: list[RunRow] = []
    step_runs: list[StepRunRow] = []
    replies: list[ReplyRow] = []
    dirty_marks: list[DirtyMarkRow] = []
    deadlines: list[DeadlineRow] = []
    keys_with_new_forecasts: list[tuple[str]] = []
    ancestor_marks: list[AncestorMarkRow] = []
    latest_starts: list[LatestStartRow] = []
    violations: list[ViolationRow] = []
    tallies: list[TallyRow] = []
    troubles: list[TroubleRow] = []
    notices: list[NoticeRow] = []
    history: list[HistoryRow] = []
    metadata: list[MetadataRow] = []
    removed_windows: list[tuple[int]] = []  # version
    windows: list[WindowRow] = []
    window_versions: list[WindowVersionRow] = []
    removed_pool_grants: list[tuple[str, str, int]] = []  # pool, run, number
    removed_pool_waiters: list[tuple[str]] = []  # run
    pools: list[PoolRow] = []
    pool_grants: list[Grant] = []
    pool_waiters: list[Waiter] = []
    keys_losing_dependencies: list[tuple[str]] = []
    dependencies: list[DependencyRow] = []
