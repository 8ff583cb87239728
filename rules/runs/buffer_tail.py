"""Tells when a decision needs the tail of a long buffer, which the invoker may have left in the store."""

from collections.abc import Mapping

from .model import Run, Tail


def is_head_used_up(active_runs: Mapping[str, Run], tail: Tail | None) -> bool:
    """Says whether the next start to go may be one that is not in memory."""
    return tail is not None and all(run.nominal_time >= tail.since for run in waiting_automatic(active_runs))


def waiting_automatic(active_runs: Mapping[str, Run]) -> list[Run]:
    return [run for run in active_runs.values() if run.attempt < 1 and not run.manual]
