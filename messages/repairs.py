"""The results of `rerun` and `skip`."""

from msgspec import Struct

from .states import State


class PlannedRun(Struct, frozen=True, kw_only=True):
    """A run that a `rerun` has made, or would make."""

    run_id: str
    rerun_of: str | None = None
    # Those that run, in order. Null for a schedule without steps, and for a dependant, which runs all.
    steps: list[str] | None = None
    # A dependant's run that has not begun, and so needs no rerun: it waits for the new outcome.
    is_waiting: bool = False


class RerunResult(Struct, frozen=True, kw_only=True):
    """Of `rerun`. The named time comes first, and each dependant follows its upstreams."""

    run_ids: list[str]
    runs: list[PlannedRun]
    # The runs of dependants that lie outside `namespaces`, and do not run again.
    left_out: int = 0


class SkipResult(Struct, frozen=True, kw_only=True):
    """Of `skip`. `earlier_state` is null if the time had no run."""

    run_id: str
    earlier_state: State | None = None
