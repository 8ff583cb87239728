"""Finds starts that were sent, and that no worker has taken."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from ....messages.amounts import counted, format_duration
from ....messages.celery_tasks import is_queue_missing
from ....messages.diagnoses import FindingCode, Severity
from ....rules.runs.model import Run
from ....rules.runs.pickup import was_taken
from ....rules.troubles import Trouble
from ..run_times import first_sent_time
from ..wording import excerpt
from .cases import LATE_SECONDS, Case, Period, Symptom, WorkQueue

# A silent worker may be running a start for this many times as long as its job has ever taken.
_SILENCE_FACTOR = 3
_MAX_QUEUED_RUNS = 10


def queue_symptoms(case: Case) -> Iterator[Symptom]:
    yield from _missing_celery_queue(case)
    for run_id, queue in case.queues.items():
        if run_id in case.known and (symptom := _untaken(case, case.known[run_id], queue)):
            yield symptom
    for step, definition in case.waiting_steps:
        alone = replace(case, runs=[], known={step.run_id: step}, standing=[], own_queue=None)
        for symptom in queue_symptoms(replace(alone, definition=definition, waiting_steps=[])):
            yield symptom._replace(detail=f"step {excerpt(step.step or '')}: {symptom.detail}")
    yield from _unread(case)
    if case.definition.capabilities.is_sent:
        yield from _late_pickups(case)


def runs_to_look_for(runs: list[Run], now: float) -> list[Run]:
    """Returns the runs whose queues are worth a look: those that have been queued for longest."""
    queued = [run for run in runs if run.state == "queued" and not run.step_count and _is_old(run, now)]
    return sorted(queued, key=_sent_time)[:_MAX_QUEUED_RUNS]


def steps_to_look_for(steps: list[Run], now: float) -> list[Run]:
    """Returns the steps that have been queued for longest, and one whose Celery queue is missing."""
    unsent = (step for step in steps if step.state == "dispatching")
    refused = [step for step in unsent if is_queue_missing(step.current_try.publish_error)]
    return [*runs_to_look_for(steps, now), *refused[:1]]


def may_have_left_starts(case: Case) -> bool:
    """Says whether a start may wait in the schedule's queue, though no run is queued for it."""
    has_left = any(_is_old(run, case.now) for run in _left_behind(case)) or _standing_for_workers(case)
    return case.definition.capabilities.is_sent and not case.definition.steps and bool(has_left)


def _left_behind(case: Case) -> list[Run]:
    """Returns the runs that gave up waiting for a worker, or never waited, since a worker last took one."""
    sent = sorted(filter(_sent_time, case.known.values()), key=_sent_time)
    untaken = list(takewhile(lambda run: not was_taken(run), reversed(sent)))
    return [run for run in reversed(untaken) if run.state in ("sent", "timed_out", "missed", "retrying")]


def _standing_for_workers(case: Case) -> list[Trouble]:
    return [each for each in case.standing if each.cause == "no_worker" and each.kind != "breached"]


def _sent_time(run: Run) -> float:
    return run.current_try.sent_time or (run.earlier_tries and run.earlier_tries[-1].sent_time) or 0.0


def _is_old(run: Run, now: float) -> bool:
    return 0 < _sent_time(run) <= now - LATE_SECONDS


def _unserved_since(case: Case, run: Run | None) -> Period:
    """Returns since when no worker has taken any of the schedule's starts."""
    times = [first_sent_time(each) or _sent_time(each) for each in (*_left_behind(case), run) if each]
    return Period(min([*times, *(each.since for each in _standing_for_workers(case))], default=None))


def _late_pickups(case: Case) -> Iterator[Symptom]:
    """Finds the starts that a wait for a worker has cost. It goes on only while workers take starts late."""
    late = [run for run in case.runs if (blocker := case.blocker_of(run)) and _was_queued(blocker, run)]
    slow, period = case.review(
        late,
        lambda run: case.known[run.blocked_by or ""].current_try.start_time,
        lambda run: was_taken(run) and (run.current_try.start_time or 0) - _sent_time(run) < LATE_SECONDS,
        by_blocker=True,
    )
    if slow:
        detail = f"{counted(len(slow), 'start')} dropped while the one before waited for a worker"
        yield Symptom("slow_pickup", "warning", detail, period, slow[-1], len(slow), cause="no_worker")
    given_up = [
        r for r in case.runs if r.reason == "not_picked_up" or (r.state == "timed_out" and not was_taken(r))
    ]
    expired, period = case.review(given_up, lambda run: run.close_time)
    if expired and not case.record.completes_silently:
        detail = f"{counted(len(expired), 'start')} not taken by any worker in time"
        yield Symptom("slow_pickup", "warning", detail, period, expired[-1], len(expired), cause="no_worker")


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
        waited = case.now - (stuck.desired_time if stuck.step else stuck.buffered_time)
        if waited >= LATE_SECONDS:
            detail = f"a start has waited {format_duration(waited)} for its Celery queue to exist"
            evidence = f"The last error: {stuck.current_try.publish_error}."
            period = Period(min([stuck.buffered_time, *(each.since for each in _standing_for_workers(case))]))
            yield Symptom(
                "no_consumers", "critical", detail, period, stuck, waited, evidence, cause="no_worker"
            )
    elif refused:
        past, period = case.review(refused, lambda run: run.current_try.sent_time or run.close_time)
        if past:
            detail = f"{counted(len(past), 'start')} held up while its Celery queue did not exist"
            yield Symptom("slow_pickup", "warning", detail, period, past[-1], len(past), cause="no_worker")


def _was_queued(blocker: Run, dropped: Run) -> bool:
    sent_time, start_time = blocker.current_try.sent_time, blocker.current_try.start_time
    if dropped.state not in ("skipped", "missed") or start_time is None or sent_time is None:
        return False
    return start_time - sent_time >= LATE_SECONDS and start_time > (dropped.close_time or 0)


def _is_deserted(queue: WorkQueue) -> bool:
    """Says whether starts wait with no worker. A full worker unsubscribes, so a running run proves one."""
    depth = queue.depth
    return depth is not None and depth.ready > 0 and not depth.consumers and not queue.has_running_runs


def _unread(case: Case) -> Iterator[Symptom]:
    """Finds a deserted queue by the starts of runs that have ended. Those outlast even their rows."""
    queue, left = case.own_queue, _left_behind(case)
    if queue is None:
        return
    old = [run for run in left if _is_old(run, case.now)]
    last = old[-1] if old else None
    if queue.depth is None:
        if not (case.definition.capabilities.workers_own_queue and _standing_for_workers(case)):
            return
    elif not _is_deserted(queue) or (
        last and last.state == "sent" and queue.depth.ready <= len(left) - len(old)
    ):
        return
    is_sent_only = last is not None and last.state == "sent"
    detail = (
        "nothing reads what it sends" if is_sent_only else "its runs end with no worker having taken them"
    )
    period = _unserved_since(case, None)
    yield Symptom("no_consumers", "critical", detail, period, last, 0, _described(queue), cause="no_worker")


def _untaken(case: Case, run: Run, queue: WorkQueue) -> Symptom | None:
    waited, depth = case.now - _sent_time(run), queue.depth
    detail = f"a start has been queued for {format_duration(waited)}"

    def symptom(code: FindingCode, severity: Severity, period: Period | None = None) -> Symptom:
        period = period or Period(_sent_time(run))
        return Symptom(code, severity, detail, period, run, waited, _described(queue), cause="no_worker")

    if _is_deserted(queue):
        return symptom("no_consumers", "critical", _unserved_since(case, run))
    has_cost = any(other.blocked_by == run.run_id and not other.is_open for other in case.runs)
    if depth is not None and depth.ready:
        return symptom("slow_pickup", "warning" if has_cost else "info")
    if case.callback_backlog and not case.workers_announce:
        return None  # its worker's word may be among them
    if case.callback_backlog:
        detail = f"a start was sent {format_duration(waited)} ago, and its worker's word has not come"
        evidence = f"{counted(case.callback_backlog, 'message')} from workers waiting in dueline.callback."
        period = Period(_sent_time(run))
        return Symptom(
            "slow_completions", "warning", detail, period, run, waited, evidence, cause="late_callback"
        )
    detail += ", but it is not in its queue"
    if not is_with_a_worker(case, run):
        return symptom("start_vanished", "warning")
    took = case.longest_taken
    if took is not None and waited < _SILENCE_FACTOR * took:
        return None
    detail += "; a worker that reports only completions may have it"
    # A Celery worker may hold a start for as long as the other tasks before it take.
    is_unsure = took is None or case.definition.capabilities.holds_starts_silently
    return symptom("start_vanished", "info" if is_unsure else "warning")


def _described(queue: WorkQueue) -> str:
    if queue.depth is None:
        return f"The queue {queue.name} does not exist."
    ready, consumers = counted(queue.depth.ready, "message"), counted(queue.depth.consumers, "consumer")
    is_full = queue.has_running_runs and not queue.depth.consumers
    return f"{queue.name} has {ready} and {consumers}{'; its workers are busy with other runs' * is_full}."
