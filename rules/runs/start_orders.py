"""What goes to the broker for one attempt: a start, or a Celery task."""

import math

from ...messages.celery_tasks import CeleryTask, celery_task, format_task_id
from ...messages.codec import encode
from ...messages.definition import Definition
from ...messages.instants import LATEST_INSTANT, optional_datetime, to_datetime
from ...messages.internal import StartOrder
from ...messages.names import split_key
from ...messages.starts import Start
from ...messages.values import unpack_value
from .dispatch import answer_time
from .draft import Draft
from .model import Run


def start_order(draft: Draft, run: Run) -> StartOrder:
    definition = draft.definition_of(run)
    if definition.capabilities.uses_celery_messages:
        headers, body = _celery_task(draft, run, definition)
    else:
        headers, body = None, encode(_start(draft, run, definition), definition.encoding)
    not_after = answer_time(draft, run.attempt)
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
    )


def _celery_task(draft: Draft, run: Run, definition: Definition) -> CeleryTask:
    # A revocation reaches only the workers that are up, so the task itself says when its try is given up.
    given_up_at = draft.now + (definition.timeout_seconds or math.inf)
    return celery_task(
        format_task_id(run.run_id, run.current_try.number),
        definition.task or draft.name,
        unpack_value(run.input or definition.input),
        begin_by=min(given_up_at, run.current_try.expires_at or given_up_at),
        retry_by=given_up_at,
    )


def _start(draft: Draft, run: Run, definition: Definition) -> Start:
    record = draft.record
    namespace, name = split_key(draft.key)
    return Start(
        run_id=run.run_id,
        try_number=run.current_try.number,
        namespace=namespace,
        schedule=name,
        task=definition.task or name,
        input=unpack_value(run.input or definition.input),
        nominal_time=to_datetime(run.nominal_time),
        previous_nominal_time=optional_datetime(run.previous_nominal_time),
        timezone=definition.times.timezone,
        actual_time=to_datetime(run.actual_time),
        desired_time=to_datetime(run.desired_time),
        attempt=run.attempt,
        manual=run.manual,
        expires_at=None
        if run.current_try.expires_at is None
        else to_datetime(min(run.current_try.expires_at, LATEST_INSTANT)),
        timeout=definition.timeout_seconds,
        heartbeat_timeout=definition.heartbeat_timeout_seconds,
        last_result=unpack_value(record.last_result),
        last_failure=record.last_failure if record.last_failure_time > record.last_result_time else None,
    )
