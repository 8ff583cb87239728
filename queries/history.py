"""Lists the history of changes."""

from itertools import takewhile
from typing import get_args

from msgspec.structs import replace

from ..messages.commands import HistoryKind, ListHistory
from ..messages.errors import Refusal, quoted
from ..messages.history import HistoryEntry
from ..messages.identities import NODE_TOKEN, IdentityKind
from ..messages.instants import to_datetime
from ..messages.names import ALL_NAMESPACES, split_key
from ..messages.replies import Page
from ..rules.history import DUELINE, differences
from ..rules.runs.model import ScheduleRecord
from ..store.queries.history import ACCESS_NAMESPACE, StoredChange
from ..store.store import Store
from .paging import in_parts, page_of

_SEARCHED_REVISIONS = 100
_SENDER_PREFIXES = tuple(f"{kind}:" for kind in get_args(IdentityKind))


def list_history(store: Store, query: ListHistory, *, with_access: bool = False) -> Page[HistoryEntry]:
    page = query.page
    if page is not None and not (page.isascii() and page.isdigit() and len(page) < 19):
        raise Refusal(f"page: expected the next_page of an earlier reply, got {quoted(page)}")
    if query.by not in (None, NODE_TOKEN, DUELINE) and not str(query.by).startswith(_SENDER_PREFIXES):
        expected = f"token:NAME, user:NAME, sso:NAME, {NODE_TOKEN} or {DUELINE}"
        raise Refusal(f"by: expected {expected}, got {quoted(query.by)}")
    if query.kind == "access":
        # Tokens and roles belong to no namespace, so the query's own does not count.
        query = replace(query, namespace=ACCESS_NAMESPACE if query.schedule else ALL_NAMESPACES)
    kinds = [query.kind] if query.kind else [k for k in get_args(HistoryKind) if with_access or k != "access"]

    def read(last: StoredChange | None, count: int) -> list[StoredChange]:
        return store.history.changes(query, kinds, last.id if last else int(page) if page else None, count)

    return page_of(map(_entry, in_parts(read, query.limit + 1)), query.limit, lambda entry: str(entry.id))


def defined_by(store: Store, record: ScheduleRecord) -> str | None:
    """Returns who put a schedule's present definition."""
    found = store.inspection.revisions_following(record.key, record.definition_revision - 1, 1)
    return next((each.by for each in found if each.number == record.definition_revision), None)


def paused_by(store: Store, record: ScheduleRecord) -> str | None:
    """Returns who last paused a schedule that is paused. An edit during the pause does not count."""
    if not record.paused:
        return None
    if record.status == "paused_on_failure":
        return DUELINE
    before = max(0, record.revision - _SEARCHED_REVISIONS)
    newest_first = store.inspection.revisions_following(record.key, before, _SEARCHED_REVISIONS)[::-1]
    pause = list(takewhile(lambda each: each.paused, newest_first))
    commands = [each for each in pause if each.definition_revision != each.number and not each.recovered]
    return next((each.by for each in commands or pause[-1:]), None)


def _entry(change: StoredChange) -> HistoryEntry:
    record, (namespace, name) = change.record, split_key(change.key)
    return HistoryEntry(
        id=change.id,
        time=to_datetime(change.time),
        by=record.by,
        action=record.action,
        kind=change.kind,
        namespace=namespace or None,
        name=name,
        note=record.note,
        differences=differences(record),
        details=record.details,
    )
