"""A schedule's definition, checked and in normal form. Stores hold it, so fields are only ever added."""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from .codec import Encoding
from .protocols import CAPABILITIES, Capabilities, Protocol
from .step_graph import StepGraph

Dialect = Literal["cron", "temporal", "quartz", "eventbridge", "spring"]
Overlap = Literal["skip", "buffer_one", "buffer_all", "cancel_other", "terminate_other", "allow_all"]
Catchup = Literal["all", "latest", "each"]
Backend = Literal["v1", "v2"]
When = Literal["succeeded", "finished", "failed"]

MIN_CATCHUP_WINDOW_SECONDS = 10.0


class CalendarFields(Struct, frozen=True, omit_defaults=True):
    """One `calendar` or `skip` table, with its omitted fields filled in."""

    second: str = "*"
    minute: str = "*"
    hour: str = "*"
    day_of_month: str = "*"
    month: str = "*"
    day_of_week: str = "*"
    year: str = "*"
    business_days: tuple[int, ...] = ()  # of the month: 1 is the first, and -1 the last
    # With a cycle, only the first `cycle_open_days` of every `cycle_days` match, from `cycle_first_day` on.
    cycle_days: int = 0
    cycle_first_day: int = 0  # in days since 1970-01-01
    cycle_open_days: int = 1


# Those that are written as in cron.
CALENDAR_TEXT_FIELDS = ("second", "minute", "hour", "day_of_month", "month", "day_of_week", "year")


class Holidays(Struct, frozen=True, omit_defaults=True):
    codes: tuple[str, ...] = ()
    days: tuple[int, ...] = ()  # the schedule's own, in days since 1970-01-01

    def __bool__(self) -> bool:
        return bool(self.codes or self.days)


# One object, since only the default itself is left out when a definition is packed.
NO_HOLIDAYS = Holidays()


class TimeSpec(Struct, frozen=True, omit_defaults=True, cache_hash=True, dict=True):
    """All that decides nominal times. Equal specs share their searches, and a large one holds its own."""

    cron: tuple[str, ...] = ()
    dialect: Dialect = "cron"
    every_seconds: int | None = None
    offset_seconds: int = 0
    calendar: tuple[CalendarFields, ...] = ()
    at: tuple[int, ...] = ()
    skip: tuple[CalendarFields, ...] = ()
    timezone: str = "UTC"
    start: int | None = None
    end: int | None = None
    holidays: Holidays = NO_HOLIDAYS

    @property
    def has_times(self) -> bool:
        return bool(self.cron or self.calendar or self.every_seconds or self.at)


class Retry(Struct, frozen=True, omit_defaults=True):
    tries: int = 1
    backoff_seconds: float = 1.0
    max_backoff_seconds: float = 60.0


class Deadline(Struct, frozen=True, omit_defaults=True):
    """Seconds after the nominal time or, with a unit, a clock time as seconds after midnight."""

    seconds: float
    unit_seconds: int = 0  # 60 for "08:00", 1 for "08:00:00"
    days: int = 0

    @property
    def is_relative(self) -> bool:
        return self.unit_seconds == 0


class DeadlinePair(Struct, frozen=True, omit_defaults=True):
    start: Deadline | None = None
    end: Deadline | None = None


class Sla(Struct, frozen=True, omit_defaults=True):
    run: DeadlinePair = DeadlinePair()
    steps: dict[str, DeadlinePair] = {}


class StepDefinition(Struct, frozen=True, omit_defaults=True):
    """One step of a run. None stands for the schedule's value. Its deadlines are in `Sla.steps`."""

    after: tuple[str, ...] = ()
    when: When = "succeeded"
    task: str | None = None  # None stands for the step's name
    queue: str | None = None
    input: bytes | None = None  # packed
    protocol: Protocol | None = None
    encoding: Encoding | None = None
    timeout_seconds: float | None = None
    heartbeat_timeout_seconds: float | None = None
    claims: bool | None = None
    retry: Retry | None = None
    pool: str | None = None
    priority: int | None = None


class Upstream(Struct, frozen=True, omit_defaults=True):
    """A schedule whose due times must have succeeded before a run may start."""

    schedule: str
    namespace: str | None = None  # None stands for the dependant's own
    match: Literal["all", "latest"] = "all"
    offset_seconds: int = 0


class Definition(Struct, frozen=True, omit_defaults=True, dict=True):
    times: TimeSpec = TimeSpec()
    jitter_seconds: float = 0.0
    queue: str = "default"
    task: str | None = None  # None stands for the schedule's name
    input: bytes | None = None  # packed
    protocol: Protocol = "dueline"
    encoding: Encoding = "msgpack"
    overlap: Overlap = "skip"
    max_running: int | None = None
    catchup_window_seconds: float = 365 * 86_400.0
    catchup: Catchup = "all"
    timeout_seconds: float | None = None
    heartbeat_timeout_seconds: float = 60.0
    claims: bool = False
    retry: Retry = Retry()
    pause_on_failure: bool = False
    paused: bool | None = None  # None leaves a pause as it is
    remaining_actions: int | None = None
    backend: Backend = "v2"
    labels: dict[str, str] = {}
    description: str | None = None
    sla: Sla | None = None
    # The table as its author wrote it, packed, less nulls and `input`. Only `describe` reads it.
    source: bytes | None = None
    steps: dict[str, StepDefinition] = {}
    after: tuple[Upstream, ...] = ()
    upstream_timeout_seconds: float | None = None  # None stands for the next due time
    on_upstream_timeout: Literal["miss", "run"] = "miss"
    pool: str | None = None
    priority: int = 0

    @property
    def capabilities(self) -> Capabilities:
        return CAPABILITIES[self.protocol]

    @cached_property
    def graph(self) -> StepGraph:
        return StepGraph(self)

    def job(self, step: str | None) -> "Definition":
        """Returns a step as a definition of its own, or this one for anything that is not among its steps."""
        return self.graph.definition_of(step) if step in self.steps else self

    def jobs(self) -> list["Definition"]:
        """Returns what workers are given: each step as a definition of its own, or without steps this one."""
        return [self.graph.definition_of(name) for name in self.steps] if self.steps else [self]


NO_DEFINITION = Definition()
