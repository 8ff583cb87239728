"""From attempt 1 to the broker's confirm."""

import msgspec

from ...messages.definition import Definition
from ...messages.internal import Published
from . import drops
from .draft import Draft
from .model import MAX_WAITING_STARTS, Run, ScheduleRecord
from .revisions import use_actions

# How long an order may go unanswered before it is taken to be lost. It doubles with each attempt.
ANSWER_SECONDS = 10.0
_FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
# An unclaimed start's queue is looked at less often the longer the start has waited.
_MIN_QUEUE_CHECK_SECONDS = 5.0
_MAX_QUEUE_CHECK_SECONDS = 600.0
# Each look carries the whole start, so a large one is looked for less often.
_BYTES_A_QUEUE_CHECK = 16 * 1024
_MAX_SENDING_BYTES = 1024 * 1024


def doubled(first_seconds: float, times: int, max_seconds: float = MAX_BACKOFF_SECONDS) -> float:
    seconds = first_seconds * 2.0 ** min(times, 64) if times else first_seconds
    return seconds if seconds < max_seconds else max_seconds


def deadline_of(draft: Draft, run: Run) -> float | None:
    """Until when a waiting start may still begin."""
    if run.manual or draft.definition.backend == "v1":
        return None
    return run.actual_time + draft.definition.catchup_window_seconds


def payload_bytes(definition: Definition, record: ScheduleRecord) -> int:
    """Returns the size of what each of a schedule's starts carries."""
    return len(definition.input or b"") + len(record.last_result or b"")


def most_at_once(definition: Definition, record: ScheduleRecord) -> int:
    """Returns how many starts of one schedule may be on their way to the broker."""
    return max(1, min(MAX_WAITING_STARTS, _MAX_SENDING_BYTES // (payload_bytes(definition, record) or 1)))


def dispatch(draft: Draft, run: Run) -> None:
    """Attempt 1 of the first try: the start takes the slot, and freezes its definition."""
    record, run = draft.record, draft.edit(run)
    if run.was_deferred:
        run.desired_time = max(run.desired_time, record.freed_time)
    if run.policy == "allow_all":
        record.unslotted += 1
    else:
        record.holder = run.run_id
        run.blocked_by = record.last_holder if run.was_deferred else None
    run.definition_revision = record.definition_revision
    run.current_try.expires_at = deadline_of(draft, run)
    attempt(draft, run, 1)
    if not run.manual:
        use_actions(draft, 1)


def attempt(draft: Draft, run: Run, number: int) -> None:
    run = draft.move(run, "dispatching")
    run.first_dispatch_time = run.first_dispatch_time or run.dispatch_time
    run.attempt, run.dispatch_time, run.current_try.backing_off = number, draft.now, False
    run.current_try.resend_time = answer_time(draft, number)
    draft.to_send[run.run_id] = run


def answer_time(draft: Draft, attempt: int) -> float:
    """When an order that is made now is taken to be lost."""
    return draft.now + doubled(ANSWER_SECONDS, attempt - 1)


def longest_wait_to_resend(draft: Draft, run: Run) -> float:
    """From the moment that the run entered its state."""
    if run.state == "retrying":
        retry = draft.definition_of(run).retry
        return doubled(retry.backoff_seconds, run.current_try.number - 2, retry.max_backoff_seconds)
    return doubled(_FIRST_BACKOFF_SECONDS if run.current_try.backing_off else ANSWER_SECONDS, run.attempt - 1)


def attempt_again(draft: Draft, run: Run) -> None:
    if run.current_try.expires_at is not None and run.current_try.expires_at <= draft.now:
        # Its action goes back first: a schedule that only this start exhausted has still missed it.
        use_actions(draft, -1)
        drops.miss(draft, run, "buffer_expired", drops.fault_of_unsent(run))
    else:
        attempt(draft, run, run.attempt + 1)


def check_queue(draft: Draft, run: Run) -> None:
    """Publishes a queued start again if its queue is empty. Safe only where workers claim, or none has it."""
    run = draft.edit(run)
    if draft.record.status == "deleted" and draft.definition_of(run).claims:
        drops.skip_inactive(draft, run)
        return
    waited = draft.now - (run.current_try.sent_time or draft.now)
    if draft.definition_of(run).claims:
        run.current_try.resend_time = draft.now + _queue_check_seconds(draft, waited)
    draft.to_send[run.run_id] = run


def _queue_check_seconds(draft: Draft, waited: float) -> float:
    least = _MIN_QUEUE_CHECK_SECONDS * (1 + len(draft.definition.input or b"") // _BYTES_A_QUEUE_CHECK)
    return min(_MAX_QUEUE_CHECK_SECONDS, max(least, waited / 2))


def on_published(draft: Draft, report: Published) -> None:
    run = draft.find(report.run_id)
    if run is None or run.attempt < 1:
        return
    if report.error is not None:
        _on_publish_failed(draft, run, report)
    elif report.try_number < run.current_try.number:
        _on_earlier_try_confirmed(draft, run, report)
    elif (
        report.try_number == run.current_try.number
        and run.current_try.sent_time is None
        and run.state != "retrying"
    ):
        _on_confirmed(draft, draft.edit(run), report.time)


def count_action(draft: Draft, run: Run) -> None:
    """Once for each run, at the first sign that its start got out."""
    if not run.counted:
        run.counted = True
        draft.record.action_count += 1


def measure_pickup(draft: Draft, run: Run) -> None:
    """To be called when either time has just become known."""
    if run.current_try.sent_time is not None and run.current_try.start_time is not None:
        draft.measure("pickup_latency", max(0.0, run.current_try.start_time - run.current_try.sent_time))


def _on_confirmed(draft: Draft, run: Run, time: float) -> None:
    run.current_try.sent_time = time
    _measure_confirm(draft, run, run.current_try.number, time)
    measure_pickup(draft, run)
    definition = draft.definition_of(run)
    if definition.protocol == "send" and run.is_open:
        drops.close(draft, run, "sent", time)
    elif run.state == "dispatching":
        draft.move(run, "queued")
        run.current_try.resend_time = (
            draft.now + _queue_check_seconds(draft, 0.0) if definition.claims else None
        )
        run.current_try.backing_off = False
        draft.to_send.pop(run.run_id, None)


def _on_earlier_try_confirmed(draft: Draft, run: Run, report: Published) -> None:
    tries = list(run.earlier_tries)
    for index, past in enumerate(tries):
        if past.try_number == report.try_number and past.sent_time is None:
            tries[index] = msgspec.structs.replace(past, sent_time=report.time)
            run = draft.edit(run)
            run.earlier_tries = tuple(tries)
            _measure_confirm(draft, run, past.try_number, report.time)


def _measure_confirm(draft: Draft, run: Run, try_number: int, time: float) -> None:
    count_action(draft, run)
    draft.measure("action_success", 1, "start")
    # A retry's delay is its back-off, and says nothing about the scheduler.
    if not run.manual and try_number == 1:
        draft.measure("action_delay", max(0.0, time - run.desired_time), "start")
        draft.measure("action_e2e_delay", max(0.0, time - run.actual_time), "start")


def _on_publish_failed(draft: Draft, run: Run, report: Published) -> None:
    is_current = (report.try_number, report.attempt) == (run.current_try.number, run.attempt)
    if run.state != "dispatching" or not is_current or run.current_try.backing_off:
        return
    draft.measure("action_errors", 1, "start")
    run = draft.edit(run)
    run.current_try.publish_error, run.current_try.backing_off = report.error, True
    resend_time = draft.now + doubled(_FIRST_BACKOFF_SECONDS, run.attempt - 1)
    run.current_try.resend_time = min(resend_time, run.current_try.expires_at or resend_time)
