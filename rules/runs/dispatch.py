"""Sends a try's start: makes the order for the executor, repeats it, and takes the broker's answer."""

import math
from typing import Any

import msgspec

from ...messages.celery_tasks import CeleryTask, celery_task, format_task_id
from ...messages.codec import encode
from ...messages.definition import Definition
from ...messages.instants import LATEST_INSTANT, optional_datetime, to_datetime
from ...messages.internal import Published, StartOrder
from ...messages.names import split_key
from ...messages.starts import PlainStart, Start
from ...messages.values import unpack_value
from ..backoff import doubled
from . import outcomes
from .draft import Draft
from .model import MAX_WAITING_STARTS, Run, ScheduleRecord
from .revisions import use_actions
from .run_records import missing_upstream
from .step_results import gather_results

# How long an order may go unanswered before it is taken to be lost. It doubles with each attempt.
ANSWER_SECONDS = 10.0
_FIRST_BACKOFF_SECONDS = 1.0
# An unclaimed start's queue is looked at less often the longer the start has waited.
MIN_QUEUE_CHECK_SECONDS = 5.0
_MAX_QUEUE_CHECK_SECONDS = 600.0
# Each look carries the whole start, so a large one is looked for less often.
_BYTES_A_QUEUE_CHECK = 16 * 1024
_MAX_SENDING_BYTES = 1024 * 1024
_SMALL_START_BYTES = 2048


def payload_bytes(definition: Definition, record: ScheduleRecord) -> int:
    """Returns the size of what each of a schedule's starts carries."""
    return len(definition.input or b"") + len(record.last_result or b"")


def most_at_once(definition: Definition, record: ScheduleRecord) -> int:
    """Returns how many starts of one schedule may be on their way to the broker."""
    most = min(MAX_WAITING_STARTS, _MAX_SENDING_BYTES // (payload_bytes(definition, record) or 1))
    return max(1, most // (len(definition.steps) or 1))


def attempt(draft: Draft, run: Run, number: int) -> None:
    """Orders the current try's start to be published, as the attempt with this number."""
    run = draft.move(run, "dispatching")
    run.first_dispatch_time = run.first_dispatch_time or run.dispatch_time
    run.attempt, run.dispatch_time, run.current_try.backing_off = number, draft.now, False
    run.current_try.resend_time = _answer_time(draft, number)
    draft.to_send[run.run_id] = run


def _answer_time(draft: Draft, attempt: int) -> float:
    """Returns when an order that is made now is taken to be lost."""
    return draft.now + doubled(ANSWER_SECONDS, attempt - 1)


def may_be_published_until(run: Run) -> float:
    """Returns until when the executor may still publish the order of a run that is `dispatching`."""
    until = (run.dispatch_time or 0.0) + doubled(ANSWER_SECONDS, run.attempt - 1)
    # An order that the broker has refused counts too, since it may be delivered to an executor again.
    if run.waiting_for or run.current_try.backing_off:
        return until
    return max(until, run.current_try.resend_time or 0.0)


def longest_wait_to_resend(draft: Draft, run: Run) -> float:
    """Returns the longest wait for a resend, from the moment that the run entered its state."""
    if run.state == "retrying":
        retry = draft.definition_of(run).retry
        return doubled(retry.backoff_seconds, run.current_try.number - 2, retry.max_backoff_seconds)
    return doubled(_FIRST_BACKOFF_SECONDS if run.current_try.backing_off else ANSWER_SECONDS, run.attempt - 1)


def attempt_again(draft: Draft, run: Run) -> None:
    """Orders the start once more, or misses the run if it has expired."""
    if run.current_try.has_expired(draft.now):
        # Its action goes back first: a schedule that only this start exhausted has still missed it.
        use_actions(draft, 0 if run.step else -1)
        outcomes.miss(draft, run, "buffer_expired", outcomes.fault_of_unsent(run))
    else:
        attempt(draft, run, run.attempt + 1)


def check_queue(draft: Draft, run: Run) -> None:
    """Publishes a queued start again if its queue is empty. Safe only where workers claim, or none has it."""
    run = draft.edit(run)
    if draft.record.status == "deleted" and draft.definition_of(run).claims:
        outcomes.skip_inactive(draft, run)
        return
    waited = draft.now - (run.current_try.sent_time or draft.now)
    if draft.definition_of(run).claims:
        run.current_try.resend_time = draft.now + _queue_check_seconds(draft, waited)
    draft.to_send[run.run_id] = run


def _queue_check_seconds(draft: Draft, waited: float) -> float:
    least = MIN_QUEUE_CHECK_SECONDS * (1 + len(draft.definition.input or b"") // _BYTES_A_QUEUE_CHECK)
    return min(_MAX_QUEUE_CHECK_SECONDS, max(least, waited / 2))


def on_published(draft: Draft, report: Published) -> None:
    """Takes the executor's report that the broker has confirmed or refused a start."""
    run = draft.find(report.run_id)
    if run is None or run.attempt < 1:
        return
    current = run.current_try
    if report.error is not None:
        _on_publish_failed(draft, run, report)
    elif report.try_number < current.number:
        _on_earlier_try_confirmed(draft, run, report)
    elif report.try_number == current.number and run.state != "retrying":
        if current.sent_time is None:
            run = _note_sent(draft, run, report.time)
        elif not current.handed_back:
            return
        # A start that was handed back has left the queue, so only the newest attempt's confirm will do.
        if not current.handed_back or report.attempt == run.attempt:
            _on_confirmed(draft, run, report.time)


def measure_pickup(draft: Draft, run: Run) -> None:
    """Measures the try's wait in its work queue. Call it when either end has just become known."""
    current = run.current_try
    if current.sent_time is not None and current.start_time is not None:
        draft.measure("pickup_latency", max(0.0, current.start_time - current.sent_time))


def _note_sent(draft: Draft, run: Run, time: float) -> Run:
    run = draft.edit(run)
    run.current_try.sent_time = time
    measure_confirm(draft, run, run.current_try.number, time)
    measure_pickup(draft, run)
    return run


def _on_confirmed(draft: Draft, run: Run, time: float) -> None:
    definition = draft.definition_of(run)
    if not definition.capabilities.reports_completion and run.is_open:
        outcomes.close(draft, run, "sent", time)
    elif run.state == "dispatching":
        current = draft.move(run, "queued").current_try
        current.resend_time = draft.now + _queue_check_seconds(draft, 0.0) if definition.claims else None
        current.backing_off = False
        draft.to_send.pop(run.run_id, None)


def _on_earlier_try_confirmed(draft: Draft, run: Run, report: Published) -> None:
    tries = list(run.earlier_tries)
    for index, past in enumerate(tries):
        if past.try_number == report.try_number and past.sent_time is None:
            tries[index] = msgspec.structs.replace(past, sent_time=report.time)
            run = draft.edit(run)
            run.earlier_tries = tuple(tries)
            measure_confirm(draft, run, past.try_number, report.time)


def measure_confirm(draft: Draft, run: Run, try_number: int, time: float) -> None:
    """Counts and times a start that the broker has confirmed. A step is no action: its run is."""
    if run.graph is not None and run.graph.step:
        if try_number == 1:
            draft.measure("step_delay", max(0.0, time - run.desired_time))
        return
    outcomes.count_action(draft, run)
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


def start_order(draft: Draft, run: Run) -> StartOrder:
    """Returns what the executor is to publish for this attempt: a start, or a Celery task."""
    definition = draft.definition_of(run)
    given, extras = (run.input, None) if run.graph is None else _given_to_step(draft, run)
    if run.upstream_wait is not None and run.upstream_wait.missing:
        extras = {"missing_upstream": missing_upstream(run)}
    if definition.capabilities.uses_celery_messages:
        headers, body = _celery_task(draft, run, definition, given, extras)
    else:
        start = _start(draft, run, definition, given)
        if extras:
            start = Start(**msgspec.structs.asdict(start), step_name=extras.pop("step", None), **extras)
        headers, body = None, encode(start, definition.encoding)
    not_after = _answer_time(draft, run.attempt)
    return StartOrder(
        key=draft.key,
        run_id=run.run_id,
        try_number=run.current_try.number,
        attempt=run.attempt,
        queue=definition.queue,
        encoding=definition.encoding,
        body=body,
        backfill=run.from_backfill,
        not_after=min(not_after, run.current_try.expires_at or not_after),
        if_queue_empty=run.state == "queued",
        celery_headers=headers,
        confirm_can_wait=len(body) <= _SMALL_START_BYTES and _only_its_end_matters(run, definition),
    )


def _only_its_end_matters(run: Run, definition: Definition) -> bool:
    """Says whether a run has the slot until its worker ends it. Other runs' confirms pace further starts."""
    is_plain = run.policy != "allow_all" and run.graph is None and run.pool_request is None
    return is_plain and definition.capabilities.reports_completion


def _given_to_step(draft: Draft, step: Run) -> tuple[bytes | None, dict[str, Any] | None]:
    """Returns a step's own input or else its trigger's, and the fields that only a step's start has."""
    if step.step is None:
        return step.input, None
    [run] = draft.read([step.parent_id])
    own = draft.definition_of(run).steps[step.step]
    results, omitted = gather_results(draft.steps_of(run, own.after))
    fields: dict[str, Any] = {
        "step": step.step,
        "parent_run_id": run.run_id,
        "results": results,
        "omitted_results": omitted,
    }
    if missing := missing_upstream(run):
        fields["missing_upstream"] = missing
    return own.input or run.input, fields


def _celery_task(
    draft: Draft, run: Run, definition: Definition, given: bytes | None, extras: dict[str, Any] | None
) -> CeleryTask:
    # A revocation reaches only the workers that are up, so the task itself says when its try is given up.
    given_up_at = draft.now + (definition.timeout_seconds or math.inf)
    return celery_task(
        format_task_id(run.run_id, run.current_try.number),
        definition.task or draft.name,
        unpack_value(given or definition.input),
        begin_by=min(given_up_at, run.current_try.expires_at or given_up_at),
        retry_by=given_up_at,
        extras=extras,
    )


def _start(draft: Draft, run: Run, definition: Definition, given: bytes | None) -> PlainStart:
    current, record = run.current_try, draft.record
    namespace, name = split_key(draft.key)
    # A pool's rate takes a claim for the job's beginning, so starts that were claimed ahead would bunch up.
    is_paced = run.pool_request is not None and run.pool_request.is_paced
    return PlainStart(
        run_id=run.run_id,
        try_number=current.number,
        namespace=namespace,
        schedule=name,
        task=definition.task or name,
        input=unpack_value(given or definition.input),
        nominal_time=to_datetime(run.nominal_time),
        previous_nominal_time=optional_datetime(run.previous_nominal_time),
        timezone=definition.times.timezone,
        actual_time=to_datetime(run.actual_time),
        desired_time=to_datetime(run.desired_time),
        attempt=run.attempt,
        manual=run.manual,
        expires_at=optional_datetime(current.expires_at and min(current.expires_at, LATEST_INSTANT)),
        timeout=definition.timeout_seconds,
        heartbeat_timeout=definition.heartbeat_timeout_seconds,
        last_result=unpack_value(record.last_result),
        last_failure=record.last_failure if record.last_failure_time > record.last_result_time else None,
        claim_ahead=definition.capabilities.reports_completion and not is_paced,
    )
