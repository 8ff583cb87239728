"""A watched job's run is never sent. It is expected, until the job reports or its time is over."""

from ..times import timetable
from .draft import Draft
from .model import Run


def expect(draft: Draft, waiting: Run) -> None:
    """The run is `queued`, and holds no slot."""
    run, definition = draft.edit(waiting), draft.definition
    run.policy, run.attempt, run.dispatch_time = "allow_all", 1, draft.now
    run.definition_revision = draft.record.definition_revision
    run.current_try.expires_at = timetable(definition.times).next_after(run.nominal_time)
    if not run.manual and definition.backend != "v1":
        window_end = run.actual_time + definition.catchup_window_seconds
        run.current_try.expires_at = min(window_end, run.current_try.expires_at or window_end)
    draft.record.unslotted += 1
    draft.move(run, "queued")
