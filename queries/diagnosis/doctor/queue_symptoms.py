"""Finds starts that were sent, and that no worker has taken."""

from collections.abc import Iterator

from ....messages.amounts import counted, format_duration
from ....messages.celery_tasks import is_queue_missing
from ....rules.runs.model import Run
from .cases import LATE_SECONDS, Case, Symptom, WorkQueue

# A silent worker may be running a start for this many times as long as its job has ever taken.
_SILENCE_FACTOR = 3
_MAX_QUEUED_RUNS = 10


def queue_symptoms(case: Case) -> Iterator[Symptom]:
    yield from _missing_celery_queue(case)
    for run_id, queue in case.queues.items():
        run = case.known[run_id]
        symptom = _unread(case, run, queue) if run.state == "sent" else _untaken(case, run, queue)
        if symptom is not None:
            yield symptom
    expired = [run for run in case.recent if run.reason == "not_picked_up"]
    is_deserted = any(_is_deserted(queue) for queue in case.queues.values())
    if expired and case.definition.capabilities.is_sent and not is_deserted:
        detail = f"{counted(len(expired), 'start')} missed as not_picked_up"
        yield Symptom("slow_pickup", "warning", detail, expired[-1], len(expired))
    slow = [run for run in case.recent if (blocker := case.blocker_of(run)) and _was_queued(blocker, run)]
    if slow and case.definition.capabilities.is_sent:
        detail = f"{counted(len(slow), 'start')} dropped while the one before waited for a worker"
        yield Symptom("slow_pickup", case.severity_of_past(slow), detail, slow[-1], len(slow))


def runs_to_look_for(runs: list[Run], now: float) -> list[Run]:
    """Returns the runs whose queues are worth a look: the longest queued, and the last that ended as sent."""
    old = [
        run
        for run in runs
        if run.current_try.sent_time is not None and now - run.current_try.sent_time >= LATE_SECONDS
    ]
    old.sort(key=lambda run: run.current_try.sent_time or 0)
    queued, sent = ([run for run in old if run.state == state] for state in ("queued", "sent"))
    return queued[:_MAX_QUEUED_RUNS] + sent[-1:]


def is_with_a_worker(case: Case, run: Run) -> bool:
    """Says whether a queued start seems to be running on a worker that has reported nothing."""
    queue = case.queues.get(run.run_id)
    if queue is None or queue.depth is None or case.workers_announce:
        return False
    return not queue.depth.ready and queue.depth.consumers > 0


def _missing_celery_queue(case: Case) -> Iterator[Symptom]:
    refused = [run for run in case.known.values() if is_queue_missing(run.current_try.publish_error)]
    refused.sort(key=lambda run: run.buffered_time)
    if stuck := next((run for run in refused if run.state == "dispatching"), None):
        waited = case.now - stuck.buffered_time
        if waited >= LATE_SECONDS:
            detail = f"a start has waited {format_duration(waited)} for its Celery queue to exist"
            evidence = f"The last error: {stuck.current_try.publish_error}."
            yield Symptom("no_consumers", "critical", detail, stuck, waited, evidence)
    elif past := [run for run in refused if case.is_recent(run)]:
        detail = f"{counted(len(past), 'start')} held up while its Celery queue did not exist"
        is_missed = any(run.state == "missed" for run in past)
        severity = "warning" if is_missed else case.severity_of_past(past)
        yield Symptom("slow_pickup", severity, detail, past[-1], len(past))


def _was_queued(blocker: Run, dropped: Run) -> bool:
    sent_time, start_time = blocker.current_try.sent_time, blocker.current_try.start_time
    if dropped.state not in ("skipped", "missed") or start_time is None or sent_time is None:
        return False
    return start_time - sent_time >= LATE_SECONDS and start_time > (dropped.close_time or 0)


def _is_deserted(queue: WorkQueue) -> bool:
    """Says whether starts wait with no worker. A full worker unsubscribes, so a running run proves one."""
    depth = queue.depth
    return depth is not None and depth.ready > 0 and not depth.consumers and not queue.has_running_runs


def _unread(case: Case, run: Run, queue: WorkQueue) -> Symptom | None:
    newer = sum((other.current_try.sent_time or 0) > (run.current_try.sent_time or 0) for other in case.runs)
    if queue.depth is None or not _is_deserted(queue) or queue.depth.ready <= newer:
        return None
    return Symptom("no_consumers", "critical", "nothing reads what it sends", run, 0, _described(queue))


def _untaken(case: Case, run: Run, queue: WorkQueue) -> Symptom | None:
    waited, depth, evidence = (
        case.now - (run.current_try.sent_time or case.now),
        queue.depth,
        _described(queue),
    )
    detail = f"a start has been queued for {format_duration(waited)}"
    if _is_deserted(queue):
        return Symptom("no_consumers", "critical", detail, run, waited, evidence)
    has_cost = any(other.blocked_by == run.run_id and not other.is_open for other in case.runs)
    if depth is not None and depth.ready:
        return Symptom("slow_pickup", "warning" if has_cost else "info", detail, run, waited, evidence)
    if case.callback_backlog:
        return None  # its worker's word may be among them
    detail += ", but it is not in its queue"
    if not is_with_a_worker(case, run):
        return Symptom("start_vanished", "warning", detail, run, waited, evidence)
    took = case.longest_taken
    if took is not None and waited < _SILENCE_FACTOR * took:
        return None
    detail += "; a worker that reports only completions may have it"
    # A Celery worker may hold a start for as long as the other tasks before it take.
    is_unsure = took is None or case.definition.capabilities.holds_starts_silently
    return Symptom("start_vanished", "info" if is_unsure else "warning", detail, run, waited, evidence)


def _described(queue: WorkQueue) -> str:
    if queue.depth is None:
        return f"The queue {queue.name} does not exist."
    ready, consumers = counted(queue.depth.ready, "message"), counted(queue.depth.consumers, "consumer")
    is_full = queue.has_running_runs and not queue.depth.consumers
    return f"{queue.name} has {ready} and {consumers}{'; its workers are busy with other runs' * is_full}."
