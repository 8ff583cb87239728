"""Decides whether a sender may send a message, and narrows a listing to what the sender may read."""

from typing import TypeVar, cast

from msgspec.structs import replace

from ..messages.access_commands import AccessRequest
from ..messages.commands import Change, ListHistory, ListPools, Query, Rerun, Selection
from ..messages.definition import Definition
from ..messages.diagnoses import Explanation
from ..messages.events import Event
from ..messages.identities import Permission, Principal, Scope, is_within
from ..messages.logs import LogChunk
from ..messages.names import ALL_NAMESPACES, key_of_id, split_key
from ..messages.replies import RunRecord
from .sla.model import StoredViolation

Request = TypeVar("Request", bound=Change | Query | AccessRequest)
ShownRun = TypeVar("ShownRun", RunRecord, Explanation)

# What each type needs: in the namespace that it names or, if it has none, in all. A type that is missing
# here is denied to all but an admin of everything.
NEEDS: dict[str, Permission] = {
    "describe": "read",
    "doctor": "read",
    "list_history": "read",
    "list_pools": "read",
    "list_runs": "read",
    "list_schedules": "read",
    "list_violations": "read",
    "list_windows": "read",
    "read_log": "read",
    "shards": "read",
    "sla_report": "read",
    "why": "read",
    "backfill": "operate",
    "cancel_run": "operate",
    "pause": "operate",
    "rerun": "operate",
    "resume": "operate",
    "skip": "operate",
    "trigger": "operate",
    "delete_pool": "administer",
    "delete_schedule": "administer",
    "delete_window": "administer",
    "put_pool": "administer",
    "put_schedule": "administer",
    "put_window": "administer",
    "create_token": "administer",
    "enforce_roles": "administer",
    "grant_user": "administer",
    "list_grants": "administer",
    "revoke_token": "administer",
    "revoke_user": "administer",
    "completed": "report",
    "heartbeat": "report",
    "log": "report",
    "started": "report",
    "step": "report",
}


def authorize(sender: Principal, request: Request) -> Request:
    """Returns the request, with "*" narrowed to the sender's namespaces. Raises Refusal if it is denied."""
    if sender.may_do_everything:
        return request
    kind = str(request.__struct_config__.tag)
    if kind not in NEEDS or isinstance(request, AccessRequest):
        sender.require("administer", None, kind)
    if isinstance(request, ListHistory) and request.kind == "access":
        sender.require("administer", None, "the history of tokens and roles")
    permission = NEEDS[kind]
    if isinstance(request, Selection | ListPools) and request.namespace == ALL_NAMESPACES:
        sender.require_somewhere(permission, kind)
        return cast(Request, _narrowed(request, sender.scope(permission)))
    sender.require(permission, getattr(request, "namespace", None), kind)
    if isinstance(request, Rerun) and request.downstream and (scope := sender.scope(permission)) is not None:
        wanted = scope if request.namespaces is None else scope.intersection(request.namespaces)
        return cast(Request, replace(request, namespaces=tuple(sorted(wanted))))
    return request


def _narrowed(listing: Selection | ListPools, scope: Scope) -> Selection | ListPools:
    if scope is None:
        return listing
    wanted = scope if listing.namespaces is None else scope.intersection(listing.namespaces)
    return replace(listing, namespaces=sorted(wanted))


def authorize_definition(sender: Principal, definition: Definition) -> None:
    """Raises Refusal for an upstream that the sender may not read, since a wait for it shows its outcome."""
    for upstream in definition.after:
        if upstream.namespace is not None:
            sender.require("read", upstream.namespace, f"after: {upstream.schedule}")


def authorize_report(sender: Principal, report: Event | LogChunk) -> None:
    """Raises Refusal unless the sender may report on the run. An id that is no run's changes nothing."""
    kind = str(report.__struct_config__.tag)
    if report.run_id is None:
        sender.require(NEEDS[kind], report.namespace, kind)
    elif key := key_of_id(report.run_id):
        sender.require(NEEDS[kind], split_key(key)[0], kind)
    else:
        sender.require_somewhere(NEEDS[kind], kind)


def violation_with_root_within(readable: Scope, violation: StoredViolation) -> StoredViolation:
    """Returns the violation, without its root if that is in a namespace that the reader may not read."""
    if violation.blocked_by is None or is_within(readable, violation.blocked_by):
        return violation
    return replace(violation, blocked_by=None, root_cause=None)


def run_with_root_within(readable: Scope, run: ShownRun) -> ShownRun:
    """Returns the run, without an indirect upstream that it missed for, if the reader may not read that."""
    if run.reason != "upstream_timeout" or run.blocked_by is None or is_within(readable, run.blocked_by):
        return run
    is_direct = run.blocked_by.rpartition("@")[0] in (each.name for each in run.waiting_for)
    return run if is_direct else replace(run, blocked_by=None)
