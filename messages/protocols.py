"""Says what each value of a schedule's `protocol` can do, so that no other code compares its name."""

from dataclasses import dataclass
from typing import Literal

Protocol = Literal["dueline", "celery", "send", "watch"]
StepProtocol = Literal["dueline", "celery"]


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What Dueline may do with a job, and expect of it. The defaults describe Dueline's own workers."""

    # Dueline starts the job. If not, there is no queue, trigger, backfill, retry, overlap or catch-up.
    is_sent: bool = True
    # If not, a run closes once the broker has its start, and no deadline can be judged.
    reports_completion: bool = True
    # An event names its run and try. If not, it names the schedule, and its time picks the run.
    events_name_run: bool = True
    # `queue` is the full name of a queue that the workers declare, and not one of Dueline's work queues.
    workers_own_queue: bool = False
    # Starts are Celery's tasks, and stop requests its revocations. That limits the input and the keys.
    uses_celery_messages: bool = False
    # A worker can be asked whether it still has a run.
    answers_probes: bool = True
    # A worker takes several starts before it begins any, and says nothing of them meanwhile.
    holds_starts_silently: bool = False


CAPABILITIES: dict[Protocol, Capabilities] = {
    "dueline": Capabilities(),
    "celery": Capabilities(
        workers_own_queue=True, uses_celery_messages=True, answers_probes=False, holds_starts_silently=True
    ),
    "send": Capabilities(reports_completion=False),
    "watch": Capabilities(is_sent=False, events_name_run=False),
}
