"""Keeps a missed run from naming an indirect upstream in a namespace that the reader may not read."""

from typing import TypeVar

from msgspec.structs import replace

from ..messages.diagnoses import Explanation
from ..messages.identities import Scope, is_within
from ..messages.replies import RunRecord

Shown = TypeVar("Shown", RunRecord, Explanation)


def without_hidden_root(readable: Scope, run: Shown) -> Shown:
    if run.reason != "upstream_timeout" or run.blocked_by is None or is_within(readable, run.blocked_by):
        return run
    is_direct = run.blocked_by.rpartition("@")[0] in (each.name for each in run.waiting_for)
    return run if is_direct else replace(run, blocked_by=None)
