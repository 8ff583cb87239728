"""Reads what a change would do, or has done, where the reply to it does not say."""

from collections.abc import Mapping

from ..messages.states import STOPPED_STATES
from ..store.store import Store


def changes_nothing(store: Store, key: str, command: Mapping[str, object], now: float) -> bool:
    """Says whether a command that is about to be sent has been carried out already, or has no work to do."""
    if store.schedules.replies([(key, str(command.get("request_id")))], now):
        return True
    if command["type"] == "cancel_run":
        return any(
            run.state in STOPPED_STATES for run in store.ledger.load([str(command.get("run_id"))]).values()
        )
    if command["type"] in ("pause", "resume"):
        schedules = store.schedules.load([key]).values()
        return any(each.record.paused == (command["type"] == "pause") for each in schedules)
    return False


def is_undecided(store: Store, run_id: str) -> bool:
    """Says whether a start has yet to be sent, deferred or dropped."""
    return any(run.state == "buffered" for run in store.ledger.load([run_id]).values())
