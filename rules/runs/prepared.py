"""Makes the transition of an ordinary due time ahead of its instant, so that a burst has less left to do.

Nothing is stored or sent before the instant. The result is then the same as if it had been made on the spot.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from ...messages.internal import Due, StartOrder
from .buffer import NOTABLE_TRANSIT_SECONDS
from .catch_up import LATE_SECONDS
from .dispatch import ANSWER_SECONDS, payload_bytes
from .effects import Input, Prefetched, Transition, TransitionContext
from .model import Schedule
from .transition import transition

_MAX_PAYLOAD_BYTES = 1024
_NOTHING = Prefetched()


class Prepared(Struct, frozen=True, gc=False):
    """A transition, with the schedule and the due time that it was made from."""

    schedule: Schedule
    due: Due
    result: Transition


def prepare(schedule: Schedule, due: Due, context: TransitionContext) -> Prepared | None:
    """Returns the transition for the due time's instant, if all that it does is to start one run."""
    if context.windows is not None or len(due.starts) != 1 or due.dropped or not _is_plain_and_idle(schedule):
        return None
    result = transition(schedule, [due], _NOTHING, replace(context, now=due.time))
    if len(result.runs) != 1 or len(result.orders) != 1 or result.revisions or result.notices:
        return None
    return Prepared(schedule, due, result)


def use_prepared(
    prepared: Prepared, schedule: Schedule, inputs: list[Input], context: TransitionContext
) -> Transition | None:
    """Returns the transition with the present time in it, or None if anything else has changed since."""
    due, result, now = prepared.due, prepared.result, context.now
    if schedule is not prepared.schedule or len(inputs) != 1 or inputs[0] is not due:
        return None
    [run], [order] = result.runs.values(), result.orders
    expires_at = run.current_try.expires_at or math.inf
    valid_until = min(expires_at, due.next_time or math.inf, run.actual_time + LATE_SECONDS)
    if context.windows is not None or not due.time <= now < valid_until:
        return None
    run.buffered_time = run.dispatch_time = now
    run.wake_time = run.current_try.resend_time = now + ANSWER_SECONDS
    if now - due.time >= NOTABLE_TRANSIT_SECONDS:
        run.generated_time = due.time
    assert type(order) is StartOrder
    result.orders[0] = replace(order, not_after=min(run.wake_time, expires_at))
    return result


def _is_plain_and_idle(schedule: Schedule) -> bool:
    record, definition = schedule.record, schedule.definition
    if record.active_count or record.unslotted or record.backfills or record.pool_waiters is not None:
        return False
    if record.status != "active" or record.catch_up_until is not None or record.skipped_times:
        return False
    if definition.steps or definition.after or definition.pool is not None or definition.backend != "v2":
        return False
    # A Celery task says by when it must begin, counted from its dispatch.
    is_plain = definition.capabilities.is_sent and not definition.capabilities.uses_celery_messages
    return is_plain and payload_bytes(definition, record) <= _MAX_PAYLOAD_BYTES
