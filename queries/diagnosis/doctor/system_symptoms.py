"""Finds faults of Dueline itself, of its broker and of its clocks."""

from collections.abc import Iterator

from ....messages.amounts import counted, format_duration
from ....messages.celery_tasks import is_queue_missing
from ....rules.runs.model import Run
from ....rules.runs.recovery import is_in_the_future
from ....rules.runs.windows import is_covered
from ..run_times import (
    callback_latency,
    first_dispatch_time,
    first_sent_time,
    generate_latency,
    generated_time,
    publish_delay,
    ready_time,
)
from ..wording import local
from .cases import LATE_SECONDS, SKIPS_IN_A_ROW, Case, Period, Symptom, due_times

# A completion that was under way for less than this lost a race; it was not slow.
_SLOW_CALLBACK_SECONDS = 1.0


def system_symptoms(case: Case) -> Iterator[Symptom]:
    yield from _cursor(case)
    yield from _late_generation(case)
    yield from _stuck_starts(case)
    yield from _late_publishing(case)
    yield from _slow_completions(case)
    yield from _undecided_starts(case)


def _cursor(case: Case) -> Iterator[Symptom]:
    record = case.record
    if is_in_the_future(record.cursor, case.now):
        ahead, cursor = record.cursor - case.now, local(record.cursor, case.definition.times.timezone)
        detail = f"its cursor is at {cursor}, {format_duration(ahead)} ahead; nothing runs until then"
        last_run = max(
            (run.buffered_time for run in case.runs if run.buffered_time <= case.now), default=None
        )
        yield Symptom("cursor_in_future", "critical", detail, Period(last_run), weight=ahead)
    overdue = 0.0 if record.next_time is None else case.now - record.next_time
    detail = f"a due time is {format_duration(overdue)} overdue, and has no start yet"
    period = Period(record.next_time if overdue > 0 else None)
    if not case.shard_is_owned:
        detail = detail if overdue > 0 else "nothing will start it"
        yield Symptom("unowned_shard", "critical", f"on shard {case.shard}: {detail}", period, weight=overdue)
    elif overdue < LATE_SECONDS or _is_catching_up(case):
        return
    elif case.invoker_backlog:
        evidence = (
            f"{counted(case.invoker_backlog, 'message')} in the invoker's queue for shard {case.shard}."
        )
        yield Symptom("publish_late", "critical", detail, period, weight=overdue, evidence=evidence)
    else:
        yield Symptom("generator_late", "critical", detail, period, weight=overdue)


def _is_catching_up(case: Case) -> bool:
    was_just_resumed = any(r.catches_up and case.now - r.time < LATE_SECONDS for r in case.revisions[-1:])
    return case.record.catch_up_overflows or was_just_resumed


def _late_generation(case: Case) -> Iterator[Symptom]:
    late_runs = [
        run
        for run in case.runs
        if run.reason != "recovered"
        and (run.reason == "not_buffered" or generate_latency(run) >= LATE_SECONDS)
        and not _was_late_on_request(case, run)
    ]
    runs, period = case.review(late_runs, lambda run: run.buffered_time, lambda _: True)
    if not runs:
        return
    worst, missed = max(runs, key=generate_latency), [run for run in runs if run.reason == "not_buffered"]
    late = generate_latency(worst)
    detail = f"{counted(due_times(runs), 'due time')} generated up to {format_duration(late)} late"
    if missed:
        detail += f", {due_times(missed):,} of them missed"
    yield Symptom("generator_late", "warning", detail, period, worst, late)


def _was_late_on_request(case: Case, run: Run) -> bool:
    """Says whether a resume that catches up, or an `at` that was put late, made the start late."""
    paused_after = None
    for revision in case.revisions:
        if revision.catches_up and (paused_after or 0) < run.nominal_time <= revision.after:
            return True
        paused_after = (paused_after or revision.after) if revision.paused else None
    return case.was_put_late(run)


def _stuck_starts(case: Case) -> Iterator[Symptom]:
    is_in_window = case.cover is not None and bool(case.cover.period(case.now).spans)
    for run in case.open_runs if case.shard_is_owned else ():
        if is_in_window and is_covered(run):
            continue  # a start that had not been published when the window began is kept back
        if run.state == "dispatching" and not is_queue_missing(run.current_try.publish_error):
            began = run.dispatch_time if run.earlier_tries or run.waited_for else first_dispatch_time(run)
            waited = case.now - (began or case.now)
            if waited >= LATE_SECONDS or (run.current_try.publish_error and run.attempt > 1):
                detail = (
                    f"a start has gone unconfirmed for {format_duration(waited)}, at attempt {run.attempt}"
                )
                yield Symptom(
                    "publish_late", "critical", detail, Period(began), run, waited, _broker_error(run)
                )


def _late_publishing(case: Case) -> Iterator[Symptom]:
    runs = [run for run in case.runs if not is_queue_missing(run.current_try.publish_error)]

    def was_sent(run: Run) -> bool:
        return first_sent_time(run) is not None

    dropped = [r for r in runs if r.reason == "buffer_expired" and r.cause in ("broker", "scheduler_delay")]
    # Only a start that gets through shows that a broker has stopped refusing them.
    occasions = 1 if dropped and dropped[-1].cause == "broker" else 2
    expired, period = case.review(dropped, lambda run: run.close_time, was_sent, occasions)
    if expired:
        detail, last = f"{counted(len(expired), 'start')} expired with nothing running", expired[-1]
        yield Symptom("publish_late", "warning", detail, period, last, len(expired), _broker_error(last))
    slow = [run for run in runs if _delay(run) >= LATE_SECONDS]
    late, period = case.review(slow, lambda run: first_sent_time(run) or run.buffered_time, was_sent)
    if late:
        worst = max(late, key=_delay)
        delay = format_duration(_delay(worst))
        detail = f"{counted(len(late), 'start')} held up to {delay} on the way to the broker"
        yield Symptom("publish_late", "warning", detail, period, worst, _delay(worst), _broker_error(worst))


def _delay(run: Run) -> float:
    return max(publish_delay(run), run.buffered_time - generated_time(run))


def _broker_error(run: Run) -> str | None:
    return run.current_try.publish_error and f"The last error: {run.current_try.publish_error}."


def _slow_completions(case: Case) -> Iterator[Symptom]:
    blocked = [(run, blocker) for run in case.runs if (blocker := case.blocker_of(run)) is not None]
    dropped = [
        run
        for run, blocker in blocked
        if run.cause == "late_callback" and callback_latency(blocker) >= _SLOW_CALLBACK_SECONDS
    ]
    delayed = [
        run
        for run, blocker in blocked
        if min((first_dispatch_time(run) or 0) - run.desired_time, callback_latency(blocker)) >= LATE_SECONDS
    ]
    unheard = [
        run
        for run, blocker in blocked
        if run.cause in ("previous_run", "no_worker") and may_have_finished(case, blocker)
    ]
    troubled, period = case.review(
        sorted(delayed + dropped, key=lambda run: run.nominal_time),
        lambda run: case.known[run.blocked_by or ""].current_try.completion_time,
        lambda run: bool(run.current_try.completion_time) and callback_latency(run) < _SLOW_CALLBACK_SECONDS,
        by_blocker=True,
    )
    if troubled:
        latency = max(callback_latency(case.known[run.blocked_by or ""]) for run in troubled)
        counts = {
            verb: due_times([r for r in troubled if (r.attempt < 1) == is_dropped])
            for verb, is_dropped in (("dropped", True), ("delayed", False))
        }
        what = " and ".join(f"{counted(count, 'start')} {verb}" for verb, count in counts.items() if count)
        lag = format_duration(latency)
        detail = f"{what} behind a run that had finished; completions arrived up to {lag} late"
        yield Symptom("slow_completions", "warning", detail, period, troubled[-1], latency)
    if len(unheard) >= SKIPS_IN_A_ROW:
        detail = f"{counted(len(unheard), 'start')} dropped behind a run whose completion may be waiting"
        evidence = f"{counted(case.callback_backlog, 'message')} from workers waiting in dueline.callback."
        period = Period(unheard[0].actual_time)
        yield Symptom("slow_completions", "critical", detail, period, unheard[-1], len(unheard), evidence)


def _undecided_starts(case: Case) -> Iterator[Symptom]:
    waiting = [
        r for r in case.open_runs if r.state == "buffered" and case.now - ready_time(r) >= LATE_SECONDS
    ]
    if waiting and case.shard_is_owned and case.record.holder and waiting[0].policy != "allow_all":
        waited = case.now - ready_time(waiting[0])
        starts = counted(len(waiting), "start")
        detail = f"{starts} waiting up to {format_duration(waited)} for word of the run before"
        evidence = (
            f"{counted(case.callback_backlog, 'message')} from workers waiting in dueline.callback."
            if case.callback_backlog
            else "A node that is frozen, or another consumer of dueline.callback, may hold workers' events."
        )
        yield Symptom(
            "slow_completions", "critical", detail, Period(case.now - waited), waiting[0], waited, evidence
        )


def may_have_finished(case: Case, run: Run) -> bool:
    """Says whether an open run's completion may be among the workers' events that are backed up."""
    return case.callback_backlog > 0 and run.state in ("queued", "running")
