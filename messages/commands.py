"""What producers send to `dueline.commands`."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, field

from .definition import Overlap
from .field_types import Id, Note, Time, Value, ZonedTime
from .limits import MAX_EXAMINED_SCHEDULES, MAX_PAGE_ITEMS
from .names import DEFAULT_NAMESPACE
from .states import BackfillScope
from .windows import WINDOWS_KEY


class Command(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    namespace: str = DEFAULT_NAMESPACE
    schedule: str
    request_id: Id | None = None


class PutSchedule(Command, frozen=True, kw_only=True, tag="put_schedule"):
    """Creates or edits a schedule."""

    definition: dict[str, Any]
    conflict_token: int | str | None = None
    note: Note | None = None
    if_absent: bool = False  # leaves a schedule that exists as it is
    withdraw: bool = False  # takes back the starts that no worker has claimed


class Pause(Command, frozen=True, kw_only=True, tag="pause"):
    """Stops a schedule's automatic starts, with `until` up to that time."""

    note: Note | None = None
    until: ZonedTime | None = None


class Resume(Command, frozen=True, kw_only=True, tag="resume"):
    """Ends a pause. With `catch_up`, the times that passed during it are due."""

    note: Note | None = None
    catch_up: bool = False


class DeleteSchedule(Command, frozen=True, kw_only=True, tag="delete_schedule"):
    """Removes a schedule and keeps its ledger."""

    note: Note | None = None


class Trigger(Command, frozen=True, kw_only=True, tag="trigger"):
    """Starts one run now."""

    input: Value | None = None
    overlap: Overlap | None = None
    note: Note | None = None


class Backfill(Command, frozen=True, kw_only=True, tag="backfill"):
    """Runs the due times of a span, both ends included. It leaves out those that have not come."""

    from_time: ZonedTime = field(name="from")
    to_time: ZonedTime = field(name="to")
    overlap: Overlap | None = None
    only: BackfillScope = "all"
    note: Note | None = None
    ignore_upstream: bool = False


class CancelRun(Command, frozen=True, kw_only=True, tag="cancel_run"):
    """Stops one run. The run's id names its schedule, so `schedule` may be left out."""

    schedule: str = ""
    run_id: Id
    terminate: bool = False
    note: Note | None = None


class Rerun(Command, frozen=True, kw_only=True, tag="rerun"):
    """Runs one due time again. The id of a run, or of a step, may stand for `schedule` and `time`."""

    schedule: str = ""
    time: ZonedTime | None = None
    run_id: Id | None = None
    # They run even if they had succeeded, as do those after them.
    steps: Annotated[tuple[Id, ...], Meta(max_length=1_000)] = ()
    downstream: bool = False
    # With `downstream`, it reaches only these. A node narrows them to those that the sender may operate.
    namespaces: Annotated[tuple[Id, ...], Meta(max_length=1_000)] | None = None
    dry_run: bool = False
    note: Note | None = None


class Skip(Command, frozen=True, kw_only=True, tag="skip"):
    """Leaves out one due time, by default the next. It will not run, and nothing waits for it."""

    time: ZonedTime | None = None
    dry_run: bool = False
    note: Note | None = None


class SharedCommand(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """A change to something that many schedules share: a window or a pool."""

    # What it changes, which is also the field that holds the name.
    noun: ClassVar[str]

    namespace: str = DEFAULT_NAMESPACE
    request_id: Id | None = None
    note: Note | None = None

    @property
    def name(self) -> str:
        return str(getattr(self, self.noun))

    @property
    def key(self) -> str:
        """Returns what chooses its shard. No schedule has such a key, since a namespace holds no colon."""
        return f"{self.noun}:{self.namespace}/{self.name}"


class WindowCommand(SharedCommand, frozen=True, kw_only=True):
    noun = "window"

    window: str

    @property
    def key(self) -> str:
        return WINDOWS_KEY


class PutWindow(WindowCommand, frozen=True, kw_only=True, tag="put_window"):
    """Creates or edits a maintenance window. It is answered once no start that it forbids can go out."""

    definition: dict[str, Any]


class DeleteWindow(WindowCommand, frozen=True, kw_only=True, tag="delete_window"):
    """Removes a maintenance window, and ends it now if it is in force."""


class PoolCommand(SharedCommand, frozen=True, kw_only=True):
    noun = "pool"

    pool: str


class PutPool(PoolCommand, frozen=True, kw_only=True, tag="put_pool"):
    """Creates a pool, or changes its limits. Tries that are under way go on."""

    definition: dict[str, Any]


class DeletePool(PoolCommand, frozen=True, kw_only=True, tag="delete_pool"):
    """Removes a pool's limits, so that the starts that name it go without waiting."""


class Describe(Command, frozen=True, kw_only=True, tag="describe"):
    """Reads a schedule's definition and present state."""


class Why(Command, frozen=True, kw_only=True, tag="why"):
    """Explains one time, or one run. With neither, the latest due time. A run's id names its schedule."""

    schedule: str = ""
    time: ZonedTime | None = None
    run_id: Id | None = None


class ReadLog(Command, frozen=True, kw_only=True, tag="read_log"):
    """Reads a page of what a run wrote. Without `time` or `run_id`, it is the run that was sent last."""

    schedule: str = ""
    time: ZonedTime | None = None
    run_id: Id | None = None
    # Without it, a run with steps gives their logs in order, or with `last_bytes` the most telling one's.
    step: Id | None = None
    try_number: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    # Stops at a gap that may still be filled and, without `try_number`, goes on to later tries.
    follow: bool = False
    # Begins this far before the end.
    last_bytes: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    page: str | None = None


class Selection(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """A query about many schedules. Without `namespace` it covers the default one; "*" covers all."""

    namespace: str = DEFAULT_NAMESPACE
    schedule: str | None = None
    labels: dict[str, str] = {}
    # With "*", it covers only these. A node narrows them to those that the sender may read.
    namespaces: list[str] | None = None


class Listing(Selection, frozen=True, kw_only=True):
    state: str | list[str] | None = None
    since: Time | None = None
    until: Time | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)] = 100
    page: str | None = None


class ListSchedules(Listing, frozen=True, kw_only=True, tag="list_schedules"):
    """Lists schedules by name. `since` and `until` bound the next due time."""


class ListRuns(Listing, frozen=True, kw_only=True, tag="list_runs"):
    """Lists the ledger, newest first. `since` and `until` bound the nominal time."""


class ListWindows(Selection, frozen=True, kw_only=True, tag="list_windows"):
    """Lists maintenance windows by name. With `schedule` or `labels`, those that cover such a schedule."""

    window: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)] = 100
    page: str | None = None


class ListViolations(Selection, frozen=True, kw_only=True, tag="list_violations"):
    """Lists missed deadlines, newest first. `state` is "standing" or "retracted"."""

    state: str | list[str] | None = None
    since: ZonedTime | None = None
    until: ZonedTime | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)] = 100
    page: str | None = None


class SlaReport(Selection, frozen=True, kw_only=True, tag="sla_report"):
    """Totals the deadlines of whole days. `by` is "schedule", "namespace", "day" or "label:NAME"."""

    since: ZonedTime | None = None
    until: ZonedTime | None = None
    by: str = "schedule"


class Doctor(Selection, frozen=True, kw_only=True, tag="doctor"):
    """Finds what is wrong now, and what has been mended from `since` on, which defaults to an hour ago."""

    since: Time | None = None
    # The sender takes any finding code. If not, it gets only those of the first release.
    all_codes: bool = False
    # The most schedules that one finding names.
    limit: Annotated[int, Meta(ge=1, le=MAX_EXAMINED_SCHEDULES)] = 20


HistoryKind = Literal["schedule", "pool", "window", "access"]


class ListHistory(Selection, frozen=True, kw_only=True, tag="list_history"):
    """Lists changes, newest first. `schedule` may also name a pool or a window."""

    kind: HistoryKind | None = None
    by: Id | None = None
    since: Time | None = None
    until: Time | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)] = 100
    page: str | None = None


class ListPools(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", tag="list_pools"):
    """Lists pools by name, each with its holders and waiters. The namespace "*" covers all."""

    namespace: str = DEFAULT_NAMESPACE
    namespaces: list[str] | None = None
    pool: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)] = 100
    page: str | None = None


class Shards(Struct, frozen=True, tag_field="type", tag="shards"):
    """Lists the shards, with their owners and backlogs."""


Change = (
    PutSchedule
    | Pause
    | Resume
    | DeleteSchedule
    | Trigger
    | Backfill
    | CancelRun
    | Rerun
    | Skip
    | PutWindow
    | DeleteWindow
    | PutPool
    | DeletePool
)
Query = (
    Describe
    | ListSchedules
    | ListRuns
    | ListViolations
    | SlaReport
    | Why
    | Doctor
    | Shards
    | ListHistory
    | ReadLog
    | ListWindows
    | ListPools
)
