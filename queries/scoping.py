"""Keeps out of a query's answer, and out of its refusal, what lies outside the reader's namespaces."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from msgspec.structs import replace

from ..messages.access_commands import ListGrants
from ..messages.commands import ListHistory, Query
from ..messages.diagnoses import Diagnosis
from ..messages.identities import Grants, Principal
from ..messages.logs import LogPage
from ..messages.names import split_key
from ..messages.replies import Description, Page, RunRecord
from ..rules.access import authorize as authorize
from ..rules.access import authorize_report as authorize_report
from ..rules.access import run_with_root_within
from ..store.store import Store
from .answers import answer
from .diagnosis.live_state import DepthOf
from .history import list_history
from .near_names import SuggestsElsewhere

Result = TypeVar("Result")


def answer_as(
    store: Store, depth_of: DepthOf, query: Query | ListGrants, reader: Principal, now: float
) -> object:
    """Returns the result of a query that `authorize` has passed."""
    if isinstance(query, ListGrants | ListHistory):
        with store.snapshot():
            if isinstance(query, ListGrants):
                return Grants(store.identities.grants(), store.identities.is_enforced())
            return list_history(store, query, with_access=reader.may_do_everything)
    with suggesting_within(reader):
        return as_seen_by(reader, answer(store, depth_of, query, now, reader.scope("read")))


@contextmanager
def suggesting_within(reader: Principal) -> Iterator[None]:
    """Takes out of a refusal the name that it suggests from a namespace that the reader may not read."""
    try:
        yield
    except SuggestsElsewhere as refusal:
        raise (refusal if reader.may("read", refusal.namespace) else refusal.plain) from None


def as_seen_by(reader: Principal, result: Result) -> Result:
    if reader.may("read", None):
        return result
    if isinstance(result, LogPage):
        # A query's `page` names a run too.
        reader.require("read", split_key(result.run_id)[0], "read_log")
    if isinstance(result, Description):
        return replace(result, dependants=[d for d in result.dependants if reader.may("read", d.namespace)])
    if isinstance(result, Page) and result.items and isinstance(result.items[0], RunRecord):
        readable = reader.scope("read")
        return replace(result, items=[run_with_root_within(readable, run) for run in result.items])
    if isinstance(result, Diagnosis):
        findings = [finding for finding in result.findings if finding.code != "dead_letters"]
        return replace(result, findings=findings, healthy=all(each.severity == "info" for each in findings))
    return result
