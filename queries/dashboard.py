"""Reads what the dashboard's pages show. It needs only the store, so they work while the broker is away."""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from typing import Concatenate, NamedTuple, NoReturn, ParamSpec, TypeVar

from ..broker.transport import BrokerError
from ..definitions.english import spec_in_english
from ..messages.commands import Describe, ListRuns, ListSchedules, ListViolations, ReadLog, Selection, Why
from ..messages.definition import Definition
from ..messages.diagnoses import Explanation
from ..messages.errors import Refusal
from ..messages.instants import to_datetime
from ..messages.logs import LogPage
from ..messages.names import schedule_key, split_key
from ..messages.replies import Description, Page, ScheduleSummary
from ..messages.states import State
from ..messages.violations import Violation
from ..store.database import StoreError
from ..store.queries.filters import STATE_CONDITIONS
from ..store.store import Store
from .compliance import list_violations
from .credentials import Credentials
from .diagnosis.why.reading import why
from .logs import read_log
from .paging import bad_page, chosen_states
from .pings import end_of_log
from .runs import list_runs
from .schedules import describe, summary_of

P = ParamSpec("P")
T = TypeVar("T")

_LATEST_STATES = 10
_MOST_BREACHED = 8
_NEVER = 2.0**40


class Reader:
    """Lets the web run this folder's functions without holding the store."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self._store = store
        self.clock = clock
        self.credentials = Credentials(store)

    def read(self, query: Callable[Concatenate[Store, P], T], *arguments: P.args, **options: P.kwargs) -> T:
        """Runs a query in one snapshot of the store. It blocks, and raises Refusal."""
        try:
            with self._store.snapshot():
                return query(self._store, *arguments, **options)
        except StoreError as error:
            raise Refusal(f"the store cannot be read: {error}", code="unavailable") from None

    def read_log(self, query: ReadLog) -> LogPage:
        try:
            return read_log(self._store, query, self.clock())
        except StoreError as error:
            raise Refusal(f"the log cannot be read: {error}", code="unavailable") from None

    def end_of_log(self, run_id: str) -> int:
        return end_of_log(self._store, run_id)


class ScheduleRow(NamedTuple):
    summary: ScheduleSummary
    spec: str
    latest_states: list[State]


class Upcoming(NamedTuple):
    time: datetime
    row: ScheduleRow


class ScheduleDetail(NamedTuple):
    description: Description
    definition: Definition
    spec: str
    runs: Page[Explanation]
    violations: Page[Violation]


class Day(NamedTuple):
    day: date
    met: int
    breached: int


class Compliance(NamedTuple):
    days: list[Day]
    causes: list[tuple[str, int]]
    most_breached: list[tuple[str, str, int]]

    @property
    def met(self) -> int:
        return sum(day.met for day in self.days)

    @property
    def breached(self) -> int:
        return sum(day.breached for day in self.days)


def count_schedules(store: Store, query: Selection, words: list[str]) -> Counter[str]:
    return store.browsing.count_by_state(query, words)


def search(store: Store, query: ListSchedules, words: list[str], now: float) -> Page[ScheduleRow]:
    """Returns a page of the schedules whose names hold all the words."""
    if query.page is not None and not query.page.isprintable():
        raise bad_page(query)
    state = next(iter(chosen_states(query, STATE_CONDITIONS)), None)
    keys = store.browsing.matching_keys(query, words, state, query.page, query.limit + 1)
    shown = keys[: query.limit]
    return Page(_rows(store, shown, now), shown[-1] if len(keys) > query.limit else None)


def upcoming(store: Store, query: Selection, count: int, now: float) -> list[Upcoming]:
    """Returns the schedules that start soonest, jitter included, of all namespaces or of `namespaces`."""
    if query.namespaces is None:
        by_shard = (store.schedules.cursors_due(shard, _NEVER, count) for shard in range(store.shard_count))
        cursors = islice(heapq.merge(*by_shard, key=lambda cursor: cursor.next_time), count)
        times = {cursor.key: cursor.next_time for cursor in cursors}
    else:
        times = store.browsing.soonest(query, count)
    return [
        Upcoming(to_datetime(time), row)
        for time, row in zip(times.values(), _rows(store, list(times), now), strict=True)
    ]


def why_from_store(store: Store, query: Why, now: float) -> Explanation:
    """Answers `why` without what the broker could add about a start that is still queued."""

    def depth_of(_: str) -> NoReturn:
        raise BrokerError("the broker is not asked")

    return why(store, query, now, depth_of)


def schedule_detail(store: Store, query: ListRuns, now: float) -> ScheduleDetail:
    namespace, name = query.namespace, query.schedule or ""
    description = describe(store, Describe(namespace=namespace, schedule=name), now)
    [schedule] = store.schedules.load([schedule_key(namespace, name)]).values()
    runs = list_runs(store, query)
    explained = [
        why_from_store(store, Why(namespace=namespace, schedule=name, run_id=r.run_id), now)
        for r in runs.items
    ]
    standing = ListViolations(namespace=namespace, schedule=name, state="standing", limit=5)
    return ScheduleDetail(
        description,
        schedule.definition,
        spec_in_english(schedule.definition.times),
        Page(explained, runs.next_page),
        list_violations(store, standing),
    )


def compliance(store: Store, query: Selection, day_count: int, now: float) -> Compliance:
    today = datetime.fromtimestamp(now, UTC).date()
    first = today - timedelta(day_count - 1)
    met, breached, causes = defaultdict[date, int](int), defaultdict[date, int](int), Counter[str]()
    for day, outcome, count in store.browsing.daily_outcomes(query, first):
        (met if outcome == "met" else breached)[day] += count
        causes[outcome] += 0 if outcome == "met" else count
    # East of Greenwich, a schedule's day may already be tomorrow.
    length = (max(today, today, *met, *breached) - first).days + 1
    days = [first + timedelta(offset) for offset in range(length)]
    worst = store.browsing.most_breached(query, first, _MOST_BREACHED)
    return Compliance(
        [Day(day, met[day], breached[day]) for day in days],
        (+causes).most_common(),
        [(*split_key(key), count) for key, count in worst.items()],
    )


def _rows(store: Store, keys: list[str], now: float) -> list[ScheduleRow]:
    schedules = store.schedules.load(keys)
    return [
        ScheduleRow(
            summary_of(schedules[key], now),
            spec_in_english(schedules[key].definition.times),
            store.browsing.latest_states(key, _LATEST_STATES),
        )
        for key in keys
    ]
