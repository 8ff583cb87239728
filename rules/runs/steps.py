"""Moves a run through its steps: starts or skips each once all before it have closed, and closes the run.

A step counts its open predecessors, and a run its open steps. So an event reads and writes only its own step,
that step's followers and their run, however large the graph is.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from ...messages.limits import MAX_VALUE_BYTES
from . import outcomes
from .admission import admit
from .dispatch import measure_confirm, payload_bytes
from .draft import Draft
from .model import Run, without_result
from .pickup import was_taken
from .step_outcomes import close_run, correct_run, counts_as_failure, has_failed, is_withheld

# The starts that one transition releases go out this many bytes at a time, with a gap between.
MAX_RELEASED_BYTES = 1024 * 1024
_RELEASE_GAP_SECONDS = 0.1


def advance_steps(draft: Draft) -> None:
    """Follows up every step that has changed, and every step that this changes in turn."""
    released_bytes = 0
    while changed := draft.changed_steps:
        draft.changed_steps = None
        starts: dict[str, list[Run]] = {}
        for step in changed.values():
            run = next(draft.read([step.parent_id]), None)
            if run is None:
                continue  # it has been pruned, and this step is about to be
            if step.attempt >= 1:
                _show_progress(draft, run, step)
            if not step.is_open:
                _settle(draft, run, step)
            elif is_ready(step) and (size := _release(draft, run, step)) is not None:
                if delay := released_bytes // MAX_RELEASED_BYTES * _RELEASE_GAP_SECONDS:
                    step.current_try.resend_time = draft.now + delay
                else:
                    starts.setdefault(run.run_id, []).append(step)
                released_bytes += size
        for steps in starts.values():
            admit(draft, steps)


def is_ready(step: Run) -> bool:
    """Says whether a step's predecessors have all closed, and it has not been to the gate yet."""
    return (
        step.state == "deferred" and not (step.waited_for or step.pool_request) and not step.open_predecessors
    )


def _release(draft: Draft, run: Run, step: Run) -> int | None:
    """Makes a ready step a buffered start, and returns the size of what that carries, or else skips it."""
    own = draft.definition_of(run).steps[step.step or ""]
    predecessors, result_bytes = [], 0
    for predecessor in draft.steps_of(run, own.after):
        result_bytes += len(predecessor.current_try.result or b"")
        predecessors.append(without_result(predecessor))
    failure = _first(filter(counts_as_failure, predecessors))
    # A skip dates from its predecessors' end, or a completion that was held up would make the run late.
    decided_time = min(draft.now, max((each.close_time or 0.0 for each in predecessors), default=draft.now))
    if draft.record.status == "deleted":
        outcomes.skip_inactive(draft, step)
    elif own.when == "succeeded" and (blocker := failure or _first(filter(is_withheld, predecessors))):
        cause = blocker.cause or ("job_failed" if has_failed(blocker) else None)
        step.blocked_by = blocker.blocked_by if blocker.reason == "upstream_failed" else blocker.run_id
        outcomes.close(draft, step, "skipped", decided_time, "upstream_failed", cause if failure else None)
    elif (own.when == "failed" and failure is None) or (
        own.when == "succeeded" and any(each.state != "succeeded" for each in predecessors)
    ):
        outcomes.close(draft, step, "skipped", decided_time, "not_needed")
    else:
        _buffer(draft, run, step, predecessors)
        size = payload_bytes(draft.definition_of(step), draft.record) + len(run.input or b"")
        return size + min(result_bytes, MAX_VALUE_BYTES)
    return None


def _first(steps: Iterable[Run]) -> Run | None:
    return min(steps, key=lambda step: step.close_time or 0.0, default=None)


def _buffer(draft: Draft, run: Run, step: Run, predecessors: list[Run]) -> None:
    """Gives a step its DesiredTime and its expiry. One with predecessors has a catchup window of its own."""
    step.state, step.attempt = "buffered", 0
    step.desired_time = max([step.desired_time, *(each.close_time or 0.0 for each in predecessors)])
    expires_at = run.current_try.expires_at
    if predecessors and expires_at is not None:
        expires_at = draft.now + draft.definition_of(run).catchup_window_seconds
    step.current_try.expires_at = expires_at


def _settle(draft: Draft, run: Run, step: Run) -> None:
    """Passes a step's end on to its followers and its run, once. A corrected one changes only the run."""
    assert step.graph is not None
    if step.open_predecessors and run.is_open:
        return  # it was stopped early, and its followers must still come after its predecessors
    settled_as, step.graph = step.graph.settled_as, replace(step.graph, settled_as=step.state)
    if not run.is_open:
        if settled_as != step.state and (settled_as or step.state == "succeeded"):
            correct_run(draft, run)
    elif settled_as is None:
        for follower in draft.steps_of(run, draft.definition_of(run).graph.followers[step.step or ""]):
            if follower.open_predecessors:
                _count_down(draft, follower)
        run = _count_down(draft, run)
        if not run.open_steps:
            close_run(draft, run)


def _count_down(draft: Draft, run: Run) -> Run:
    run = draft.edit(run)
    assert run.graph is not None
    run.graph = replace(run.graph, open_count=run.graph.open_count - 1)
    return run


def _show_progress(draft: Draft, run: Run, step: Run) -> None:
    """Marks a run as sent and as begun when its first step is, which makes it one action."""
    current = step.current_try
    if run.current_try.sent_time is None:
        if current.sent_time is not None:
            run = draft.edit(run)
            run.current_try.sent_time = current.sent_time
            run.desired_time = max(run.desired_time, step.desired_time)
            measure_confirm(draft, run, current.number, current.sent_time)
            if run.state == "dispatching":
                draft.move(run, "queued")
        elif current.publish_error not in (None, run.current_try.publish_error):
            run = draft.edit(run)
            run.current_try.publish_error = current.publish_error
    if not was_taken(step):
        return
    start_times = (
        run.current_try.start_time,
        current.start_time,
        *(t.start_time for t in step.earlier_tries),
    )
    times = _earliest(start_times), _earliest((run.alive_time, step.alive_time))
    if times != (run.current_try.start_time, run.alive_time):
        run = draft.edit(run)
        run.current_try.start_time, run.alive_time = times
        outcomes.count_action(draft, run)
    if run.state in ("dispatching", "queued"):
        draft.move(run, "running")


def _earliest(times: Iterable[float | None]) -> float | None:
    return min((time for time in times if time is not None), default=None)
