"""Cancels and terminates runs."""

from typing import Literal

from ...messages.internal import ControlOrder
from ...messages.starts import Control
from ...messages.states import StopKind
from . import outcomes
from .draft import Draft
from .model import Run

TERMINATE_GRACE_SECONDS = 10.0
STOP_REPEAT_SECONDS = 3.0


def request_stop(draft: Draft, run: Run, kind: StopKind) -> None:
    """Asks a run to stop, or closes it at once if no worker can have it. A cancel can become a terminate."""
    if run.stop in (kind, "terminate"):
        return
    run = draft.edit(run)
    run.stop, run.stop_time = kind, draft.now
    if run.step_count:
        for step in draft.steps_of(run):
            if step.is_open:
                request_stop(draft, step, kind)
        return
    unclaimed = run.state != "running" and draft.definition_of(run).claims
    if run.attempt < 1 or run.state == "retrying" or unclaimed:
        outcomes.close_stopped(draft, run, kind)
    else:
        repeat_stop(draft, run, kind)


def repeat_stop(draft: Draft, run: Run, kind: StopKind) -> None:
    draft.edit(run).stop_sent_time = draft.now
    send_control(draft, run, kind)


def send_control(draft: Draft, run: Run, kind: Literal[StopKind, "probe"]) -> None:
    definition = draft.definition_of(run)
    if kind != "probe" or (definition.capabilities.answers_probes and not run.step_count):
        to_celery = definition.capabilities.uses_celery_messages
        control = Control(kind, run.run_id, run.current_try.number)
        draft.out.orders.append(ControlOrder(definition.queue, definition.encoding, control, to_celery))
