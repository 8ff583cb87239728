"""Finds what a ping by URL belongs to. Unlike `dueline ping`, its sender remembers nothing between calls."""

from ..messages.commands import ListRuns
from ..messages.errors import Refusal
from ..messages.replies import RunRecord
from ..store.database import StoreError
from ..store.store import Store
from .runs import list_runs

_SEARCHED_RUNS = 200


def run_under_way(store: Store, namespace: str, name: str, worker: str | None) -> RunRecord | None:
    """Returns the open run that the worker began or, without one, the last to begin if it is still open.

    By its time alone, the end of a job that has outlasted its interval would close the next due time.
    """
    running = ListRuns(namespace=namespace, schedule=name, state="running", limit=_SEARCHED_RUNS)
    runs = list_runs(store, running).items
    if worker is not None:
        return next((run for run in runs if run.worker == worker), None)
    if not runs:
        return None
    since = runs[0].nominal_time.timestamp()
    later = ListRuns(namespace=namespace, schedule=name, state=["succeeded", "failed"], since=since, limit=1)
    return None if list_runs(store, later).items else runs[0]


def end_of_log(store: Store, run_id: str) -> int:
    """Returns the offset at which a ping's body goes on with its run's log."""
    try:
        logs = store.logs.of_try(run_id, 1)
    except StoreError as error:
        raise Refusal(f"the log cannot be read: {error}", code="unavailable") from None
    return next((log.size for log in logs if log.start_time is None), 0)
