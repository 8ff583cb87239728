"""Answers `list_windows`."""

from collections.abc import Iterator, Mapping

from ..messages.commands import ListWindows
from ..messages.instants import LATEST_INSTANT, to_datetime
from ..messages.names import ALL_NAMESPACES, schedule_key
from ..messages.replies import Page
from ..messages.values import unpack_value
from ..messages.windows import WindowState, WindowStatus
from ..rules.runs.commands import no_such_schedule
from ..rules.windows.history import Cover, Term, Windows
from ..store.store import Store
from .paging import page_of

_MAX_DESCRIBED = 10


def list_windows(store: Store, query: ListWindows, now: float) -> Page[WindowStatus]:
    labels = query.labels or None
    if query.schedule is not None:
        key = schedule_key(query.namespace, query.schedule)
        schedule = store.schedules.load([key]).get(key)
        if schedule is None or schedule.record.status == "deleted":
            raise no_such_schedule(key)
        labels = schedule.definition.labels
    windows = store.windows.read()
    found = (window_status(term, now) for term in _chosen(windows, query, labels)) if windows else ()
    return page_of(found, query.limit, lambda each: schedule_key(each.namespace, each.window))


def coming_windows(store: Store, namespace: str, labels: Mapping[str, str], now: float) -> list[WindowStatus]:
    """Returns the first few windows that cover a schedule, and are in force or to come."""
    windows = store.windows.read()
    terms = _chosen(windows, ListWindows(namespace=namespace), labels) if windows else ()
    found = [status for term in terms if (status := window_status(term, now)).state != "over"]
    return sorted(found, key=lambda status: status.start_time or to_datetime(now))[:_MAX_DESCRIBED]


def window_status(term: Term, now: float) -> WindowStatus:
    state: WindowState = "over"
    span = term.span_by(now)
    if span and now < span.end:
        state = "in_force"
    elif following := term.span_after(now):
        state, span = "upcoming", following
    return WindowStatus(
        namespace=term.revision.namespace,
        window=term.revision.name,
        definition=unpack_value(term.definition.source),
        state=state,
        start_time=span and to_datetime(span.start),
        end_time=span and to_datetime(min(Cover([term]).clear_time(span.start), LATEST_INSTANT)),
    )


def _chosen(windows: Windows, query: ListWindows, labels: Mapping[str, str] | None) -> Iterator[Term]:
    for namespace, name in sorted(windows.current, key=lambda key: schedule_key(*key)):
        term = windows.current[namespace, name]
        if (
            query.namespace in (ALL_NAMESPACES, namespace)
            and (
                query.namespaces is None or query.namespace != ALL_NAMESPACES or namespace in query.namespaces
            )
            and query.window in (None, name)
            and schedule_key(namespace, name) > (query.page or "")
            and (labels is None or term.definition.covers(labels))
        ):
            yield term
