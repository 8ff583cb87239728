"""Lists what each finding means, whose fault it usually is, and what to do. Causes come before effects."""

from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from ....messages.diagnoses import Fault, FindingCode
from ....messages.names import format_backfill_id, schedule_key, split_key
from ....rules.runs.model import Run
from ....rules.times import timetable
from ..wording import (
    LATE_CALLBACK_ADVICE,
    RECOVER_ADVICE,
    backfill_command,
    command,
    run_command,
    why_command,
)
from .cases import Case, Symptom


class Remedy(NamedTuple):
    """What to do about a finding. A command is shown only if the worst schedule can fill in its blanks."""

    fault: Fault
    summary: str
    remedy: str
    commands: tuple[str, ...] = ()
    past_summary: str = ""  # for a finding that can be over


_RUN_AGAIN = "Once it is mended, {backfill} runs those times again."
_MAKE_UP = "If those times still have to run, use {backfill}."


REMEDIES: dict[FindingCode, Remedy] = {
    "wrong_clock": Remedy(
        "system",
        "Some nodes cannot trust the time, so they serve no shards and read no events.",
        "Set the clocks of the nodes and of the store's machine right, for example with NTP. "
        "The nodes then go on by themselves. If the store's clock cannot be set, raise --max-clock-skew.",
    ),
    "unowned_shard": Remedy(
        "system",
        "No live node owns some shards, so their schedules stand still.",
        "Start a node, or see in the running nodes' logs why they do not take the shards. "
        "After a crash, another node takes them within one lease.",
    ),
    "cursor_in_future": Remedy(
        "system", "A clock was ahead, and schedules will not run until time catches up.", RECOVER_ADVICE
    ),
    "generator_late": Remedy(
        "system",
        "The generator is late: due times become starts long after they are due.",
        "See whether the nodes were down, short of CPU, or waiting for the store. "
        "A second node on PostgreSQL shortens outages and shares the load. "
        'If late times were skipped and every one has to run, set `catchup = "each"`.',
        past_summary="Due times became starts late, because the nodes were down or behind.",
    ),
    "publish_late": Remedy(
        "system",
        "The invoker or the publish is late: starts are made in time, but reach the broker late.",
        "Look at RabbitMQ's memory and disk alarms, at length limits on the work queue, "
        "at backlogs in dueline.invoker.N and dueline.executor, and at the store's commit time.",
        past_summary="Starts were held up on their way to the broker.",
    ),
    "slow_completions": Remedy(
        "system",
        "Completions are slow to arrive, so finished runs hold the slot. The job is not at fault.",
        LATE_CALLBACK_ADVICE,
        past_summary="Completions arrived late, so finished runs held the slot.",
    ),
    "no_consumers": Remedy(
        "workers",
        "A queue has starts waiting, and no consumer.",
        "Start a worker for that queue. If the schedule's `queue` is wrong, correct it.",
        ("A start that was made keeps its queue, so after such a change free the slot with {terminate}.",),
    ),
    "start_vanished": Remedy(
        "workers",
        "A start is queued, but its queue is empty and no worker has reported on it.",
        "It was purged, or a worker took it and said nothing. "
        "With `claims = true`, such a start is sent again by itself.",
        ("If no worker has it, free the slot with {terminate}.",),
    ),
    "slow_pickup": Remedy(
        "workers",
        "Starts wait in their queue for a free worker.",
        "Add workers or raise their concurrency, or give the long jobs a queue of their own.",
        past_summary="Starts waited for a worker that was missing or busy.",
    ),
    "upstream_cycle": Remedy(
        "schedule",
        "Schedules wait for each other in a cycle, so none of them can start.",
        "Take one of the upstreams out of its `after`. The runs that wait then go on.",
    ),
    "unknown_upstream": Remedy(
        "schedule",
        "A schedule runs after one that does not exist, or that can never succeed.",
        "Correct its `after`, or put the upstream, with due times and a `protocol` other than send.",
    ),
    "unknown_pool": Remedy(
        "schedule",
        "A schedule names a pool that does not exist.",
        "Correct its `pool`, or put the pool. Starts wait for one that was never put, and pass one that was "
        "deleted.",
        ("{put_pool} creates it.",),
    ),
    "pool_full": Remedy(
        "schedule",
        "Starts wait for a pool.",
        "See whether a holder hangs or has no worker. If not, raise the pool's limits, spread the jobs out, "
        "or give the urgent ones a higher `priority`.",
        ("{show_pool} lists the holders and the waiters.",),
        past_summary="Starts waited for a pool, and due times were dropped.",
    ),
    "in_window": Remedy(
        "schedule",
        "A maintenance window is in force.",
        "Automatic starts go on when it ends.",
        ("If the maintenance is over, {end_window} ends it now.",),
    ),
    "run_open_too_long": Remedy(
        "schedule",
        "A run has been open for too long.",
        "See whether the job hangs. A `timeout` would end the next one that does.",
        ("{terminate} ends this one.",),
    ),
    "backfill_holds_slot": Remedy(
        "schedule",
        "A backfill holds the slot, and regular starts pay for it.",
        "Let it finish, or run it with `--overlap allow_all` instead. "
        'Under `overlap = "buffer_one"`, a regular start waits and goes ahead of the backfill.',
        ("{cancel_backfill} drops what it has not yet sent.", "{free_slot} ends its present run."),
        past_summary="A backfill held the slot, and regular starts were dropped.",
    ),
    "job_outlasts_interval": Remedy(
        "schedule",
        "The job outlasts its interval.",
        "Make the job faster or the schedule less frequent. If runs may go side by side, set "
        '`overlap = "allow_all"`, and a `max_running` that is high enough.',
        past_summary="The job outlasted its interval.",
    ),
    "buffer_overruns": Remedy(
        "schedule",
        "A buffer was full, and due times were dropped.",
        'Clear what holds the slot. If not every time has to run, set `catchup = "latest"` or '
        '`overlap = "buffer_one"`.',
        ("{backfill} runs what was dropped.",),
        past_summary="A buffer was full, and due times were dropped.",
    ),
    "failing_runs": Remedy(
        "schedule",
        "A run has failed, and none has succeeded since.",
        "Find the cause in the job's error.",
        ("{why} shows it.", _RUN_AGAIN, "{resume} ends the pause."),
        past_summary="Runs failed, and a later one has succeeded.",
    ),
    "missed_runs": Remedy(
        "schedule",
        "A run was missed, and none has succeeded since.",
        "Deal with any findings above this one first. The next success ends this one.",
        ("{why} says what happened.", "{backfill} runs what was missed."),
        past_summary="Runs were missed, and a later one has succeeded.",
    ),
    "blocked_dependants": Remedy(
        "schedule",
        "A run holds up other schedules that wait for it.",
        "Mend that one, or give it up with `dueline skip`. Its dependants need nothing of their own.",
        ("{why} says what became of it.",),
    ),
    "deadlines_breached": Remedy(
        "schedule",
        "Deadlines were missed.",
        "Deal with any findings above this one first.",
        ("{why} says what held the latest up.",),
        past_summary="Deadlines were missed, and a run has succeeded since.",
    ),
    "long_pause": Remedy(
        "schedule",
        "A schedule has been paused for over a day.",
        "If it is meant to stay paused, put `paused = true` in its definition.",
        ("If not, {resume} ends the pause.",),
    ),
    "logs_unavailable": Remedy(
        "system",
        "Jobs' logs cannot be stored. Runs go on, and their logs wait in a queue until that is full.",
        "Mend the file or the database of logs. The node then stores the waiting logs by itself.",
    ),
    "nothing_selected": Remedy(
        "sender",
        "The labels match no schedule, so none was examined.",
        "Check the labels' spelling, and the namespace. `dueline list` shows the schedules.",
    ),
    "dead_letters": Remedy(
        "sender",
        "Messages could not be used, and were set aside.",
        "`dueline dead list` gives the cause of each. Mend the sender, then replay or purge them.",
    ),
}


def remedy_for(code: FindingCode, case: Case | None, symptom: Symptom | None) -> str:
    """Returns a finding's remedy, with commands for its worst schedule that can be pasted into a shell."""
    remedy, slots = REMEDIES[code], _slots(case, symptom) if case and symptom else {}
    if symptom and not symptom.is_ongoing:
        has_lost_a_run = (
            symptom.run and not symptom.run.is_open and symptom.run.state not in ("succeeded", "sent")
        )
        remedy = remedy._replace(remedy="None is needed now.", commands=(_MAKE_UP,) if has_lost_a_run else ())
    elif code == "failing_runs" and symptom and symptom.cause == "no_worker":
        remedy = remedy._replace(remedy="No worker took it in time. See that one reads the schedule's queue.")
    elif code == "failing_runs" and symptom and symptom.fault == "workers":
        remedy = remedy._replace(
            remedy="Its worker died or was shut down under it. The worker's log has the cause.",
            commands=("{why} names the worker.", *remedy.commands[1:]),
        )
    sentences = [remedy.remedy]
    for sentence in remedy.commands:
        with suppress(KeyError):
            sentences.append(sentence.format_map(slots))
    return " ".join(sentences)


def _slots(case: Case, symptom: Symptom) -> dict[str, str]:
    """Returns the commands that apply to the schedule as it is now."""
    key, run = case.record.key, symptom.run
    slots = {"resume": command("resume", key)} if case.record.paused else {}
    if symptom.subject is not None:
        shared = schedule_key(split_key(key)[0], symptom.subject)
        slots["put_pool"] = command("pool put", shared, "--slots", "N")
        slots["show_pool"], slots["end_window"] = (
            command("pool show", shared),
            command("window delete", shared),
        )
    if run is None and symptom.run_id:
        return slots | {"why": run_command("why", symptom.run_id)}
    if run is None:
        # A deadline can be missed by a time that has no run.
        times = [violation.nominal_time for violation in case.violations if violation.retracted_time is None]
        return slots | {"why": why_command(key, max(times)) if times else command("why", key)}
    slots["why"] = run_command("why", run.run_id) if run.manual else why_command(key, run.nominal_time)
    if run.is_open:
        slots["terminate"] = run_command("cancel", run.run_id, "--terminate")
    blocker = case.blocker_of(run)
    if blocker is not None and blocker.from_backfill and _goes_on(case, blocker.suffix):
        slots["cancel_backfill"] = run_command("cancel", format_backfill_id(key, blocker.suffix))
    if blocker is not None and blocker.is_open:
        slots["free_slot"] = run_command("cancel", blocker.run_id, "--terminate")
    is_due = timetable(case.definition.times).next_after(run.nominal_time - 1) == run.nominal_time
    if is_due and case.definition.capabilities.is_sent and not run.is_trigger:
        slots["backfill"] = _run_again_command(case, run, has_dependants=bool(symptom.dependants))
    return slots


def _run_again_command(case: Case, run: Run, *, has_dependants: bool) -> str:
    """Prefers a rerun for one time of a pipeline: a backfill repeats every step, and no missed dependant."""
    first, last = _unsuccessful_span(case, run)
    if first == last and not run.is_open and (has_dependants or run.step_count):
        return run_command("rerun", run.run_id, *["--downstream"] * has_dependants)
    return backfill_command(case.record.key, first, last, "--only", "unsuccessful")


def _goes_on(case: Case, backfill_suffix: str) -> bool:
    has_open_runs = any(run.suffix == backfill_suffix for run in case.open_runs)
    return has_open_runs or any(backfill.suffix == backfill_suffix for backfill in case.record.backfills)


def _unsuccessful_span(case: Case, run: Run) -> tuple[int, int]:
    """Returns the first and the last due time of the rows without a success that lead up to the run."""
    earlier = (
        each for each in reversed(case.runs) if not each.manual and each.nominal_time < run.nominal_time
    )
    streak = [
        run,
        *takewhile(lambda each: not each.is_open and each.state not in ("succeeded", "sent"), earlier),
    ]
    return streak[-1].nominal_time, run.last_nominal_time or run.nominal_time
