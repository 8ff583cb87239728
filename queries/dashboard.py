"""Reads what the dashboard's pages show. It needs only the store, so they work while the broker is away."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import islice
from typing import Concatenate, NamedTuple, NoReturn, ParamSpec, TypeVar

from ..broker.transport import BrokerError
from ..definitions.english import spec_in_english
from ..messages.commands import ListSchedules, ReadLog, Selection, Why
from ..messages.diagnoses import Explanation
from ..messages.errors import Refusal
from ..messages.identities import Scope
from ..messages.instants import to_datetime
from ..messages.logs import LogPage
from ..messages.replies import Page, ScheduleSummary
from ..messages.states import State
from ..store.database import StoreError
from ..store.queries.filters import STATE_CONDITIONS
from ..store.store import Store
from .credentials import Credentials
from .diagnosis.why.reading import why
from .logs import read_log
from .paging import bad_page, chosen_states
from .pings import end_of_log
from .schedules import summary_of

P = ParamSpec("P")
T = TypeVar("T")

_LATEST_STATES = 10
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
    labels: Mapping[str, str]


class Upcoming(NamedTuple):
    time: datetime
    row: ScheduleRow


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


def why_from_store(store: Store, query: Why, now: float, readable: Scope) -> Explanation:
    """Answers `why` without what the broker could add about a start that is still queued."""

    def depth_of(_: str) -> NoReturn:
        raise BrokerError("the broker is not asked")

    return why(store, query, now, depth_of, readable)


def _rows(store: Store, keys: list[str], now: float) -> list[ScheduleRow]:
    schedules = store.schedules.load(keys)
    return [
        ScheduleRow(
            summary_of(schedules[key], now),
            spec_in_english(schedules[key].definition.times, schedules[key].definition.jitter_seconds),
            store.browsing.latest_states(key, _LATEST_STATES),
            schedules[key].definition.labels,
        )
        for key in keys
    ]
