"""Gathers steps' results by name, for a later step or for their run, within one limit."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...messages.limits import MAX_VALUE_BYTES
from ...messages.values import unpack_value
from .model import Run


class Results(NamedTuple):
    by_name: dict[str, Any]
    omitted: list[str]


def gather_results(steps: Iterable[Run]) -> Results:
    """Takes each result that still fits. One alone always does."""
    results, room = Results({}, []), MAX_VALUE_BYTES
    for step in steps:
        packed = step.current_try.result
        if len(packed or b"") > room:
            results.omitted.append(step.step or "")
        else:
            room -= len(packed or b"")
            results.by_name[step.step or ""] = unpack_value(packed)
    return results
