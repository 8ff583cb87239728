"""Words alarms, retractions and warnings for someone just woken: what, when, why, and what to run next."""

from datetime import datetime
from functools import lru_cache

import msgspec

from ...messages.amounts import format_duration
from ...messages.instants import format_instant, optional_datetime, to_datetime
from ...messages.names import format_run_id, name_of, split_key
from ...messages.notices import DeadlineResolution, Notice, NoticeKind, make_notice
from ...messages.states import Cause
from ...messages.violations import Violation
from ...messages.zones import load_zone
from ..runs.model import Run
from ..shell_commands import next_command
from .deadlines import Check
from .latest_starts import Job
from .model import Blame, StoredViolation, Unmet

CAUSE_EXPLANATIONS: dict[Cause, str] = {
    "previous_run": "an earlier run was still going",
    "late_callback": "an earlier run's completion reached the scheduler late",
    "scheduler_delay": "the scheduler did not send it in time",
    "no_worker": "no worker reported taking it",
    "broker": "the broker did not accept the start",
    "job_slow": "it had started, but was too slow",
    "job_failed": "it failed",
    "window": "a maintenance window held it",
    "upstream": "it waited for an upstream",
    "pool": "it waited for its pool",
}
PUT_LATE_EXPLANATION = "its `at` was put too late for that"


def violation_id(key: str, nominal_time: int, step: str, violation_type: str) -> str:
    return f"{format_run_id(key, nominal_time)}#{violation_type}" + (f"#{step}" if step else "")


def violation_of(key: str, stored: StoredViolation) -> Violation:
    namespace, name = split_key(key)
    detected = to_datetime(stored.detected_time)
    return Violation(
        id=violation_id(key, stored.nominal_time, stored.step, stored.violation_type),
        namespace=namespace,
        schedule=name,
        step=stored.step or None,
        run_id=stored.run_id,
        nominal_time=to_datetime(stored.nominal_time),
        violation_type=stored.violation_type,
        expected_time=to_datetime(stored.expected_time),
        actual_time=detected,
        creation_time=detected,
        cause=stored.cause,
        retracted_time=optional_datetime(stored.retracted_time),
        count=stored.count,
        last_nominal_time=optional_datetime(stored.last_nominal_time),
        happened_time=optional_datetime(stored.happened_time),
        put_late=stored.put_late,
        blocked_by=stored.blocked_by,
        root_cause=stored.root_cause,
    )


def alarm(key: str, stored: StoredViolation, why: str) -> Notice:
    zone = stored.timezone
    text = (
        f"{_subject(key, stored.step)} did not {verb_for(stored.violation_type)} by "
        f"{local_time(stored.expected_time, zone)}. It was due {local_time(stored.nominal_time, zone)}. "
    )
    if stored.last_nominal_time is not None:
        text += f"The same goes for the next {stored.count - 1:,} due times, up to "
        text += f"{local_time(stored.last_nominal_time, zone)}. "
    return _about(key, "sla.alarm", stored, f"{text}Why: {why}.")


def retraction(key: str, stored: StoredViolation, happened_time: float) -> Notice:
    zone = stored.timezone
    text = (
        f"All clear: {_subject(key, stored.step)}, due {local_time(stored.nominal_time, zone)}, did "
        f"{verb_for(stored.violation_type)} in time, at {local_time(happened_time, zone)}. "
        "Word of it came late."
    )
    return _about(key, "sla.retracted", stored, text)


def made_good(key: str, stored: StoredViolation, happened_time: float) -> Notice:
    zone, late = stored.timezone, format_duration(happened_time - stored.expected_time)
    text = (
        f"Resolved: {_subject(key, stored.step)}, due {local_time(stored.nominal_time, zone)}, did "
        f"{verb_for(stored.violation_type)} at {local_time(happened_time, zone)}, {late} late."
    )
    violation = violation_of(key, stored)
    fields = {**msgspec.structs.asdict(violation), "resolution": "late"}
    return make_notice("sla.resolved", violation.namespace, violation.id, text, fields)


def all_clear(key: str, last: Unmet, resolution: DeadlineResolution, sequence: int) -> Notice:
    """Words the end of an incident, where no single violation was made good or retracted."""
    namespace, name = split_key(key)
    run = f"{_subject(key, last.step)}, due {format_instant(last.nominal_time)},"
    verb = verb_for(last.violation_type)
    text = {
        "late": f"{run} did {verb}, though late",
        "met": f"{run} did {verb} in time",
        "on_course": f"{run} is no longer at risk",
        "withdrawn": f"the deadline of {run} no longer applies",
        "deleted": f"{name_of(key)} has been deleted",
    }[resolution]
    fields = {
        "namespace": namespace,
        "schedule": name,
        "step": last.step or None,
        "nominal_time": to_datetime(last.nominal_time),
        "violation_type": last.violation_type,
        "resolution": resolution,
    }
    return make_notice("sla.resolved", namespace, f"{key}#{sequence}", f"Resolved: {text}.", fields)


def warning(
    key: str,
    nominal_time: int,
    check: Check,
    run: Run | None,
    blame: Blame,
    predicted_end: float | None,
    repeat: str,
) -> Notice:
    """Words a risk. `repeat` sets its id apart from that of a warning that has been resolved."""
    namespace, name = split_key(key)
    expected_time, command = check.time_for(nominal_time).expected_time, next_command(key, nominal_time)
    text = (
        f"{_subject(key, check.step)} may not {verb_for(check.violation_type)} by "
        f"{local_time(expected_time, check.timezone)}. "
        f"It was due {local_time(nominal_time, check.timezone)}. "
        f"Why: {blame.why}. Next: {command}"
    )
    fields = {
        "namespace": namespace,
        "schedule": name,
        "step": check.step or None,
        "run_id": run.run_id if run else None,
        "state": run.state if run else None,
        "nominal_time": to_datetime(nominal_time),
        "violation_type": check.violation_type,
        "expected_time": to_datetime(expected_time),
        "cause": blame.cause,
        "blocked_by": blame.blocked_by,
        "root_cause": blame.root_cause,
        "predicted_end_time": optional_datetime(predicted_end),
        "next_command": command,
    }
    return make_notice("sla.at_risk", namespace, format_run_id(key, nominal_time) + repeat, text, fields)


def prediction(end: float, timezone: str, *, is_rerun: bool) -> str:
    opening = "With a rerun now, it" if is_rerun else "It"
    return f"{opening} would finish at about {local_time(round(end), timezone)}"


def name_of_job(job: Job) -> str:
    return f'the step "{job.step}" of {name_of(job.key)}' if job.step.strip() else name_of(job.key)


def _about(key: str, kind: NoticeKind, stored: StoredViolation, text: str) -> Notice:
    violation, command = violation_of(key, stored), next_command(key, stored.nominal_time)
    fields = {**msgspec.structs.asdict(violation), "next_command": command}
    message = f"{text} Next: {command}" if kind == "sla.alarm" else text
    return make_notice(kind, violation.namespace, violation.id, message, fields)


def _subject(key: str, step: str) -> str:
    name = name_of(key)
    return f'Step "{step}" of {name}' if step else name


def verb_for(violation_type: str) -> str:
    return "start" if violation_type == "START_TIME_BREACH" else "finish"


@lru_cache(maxsize=256)  # the alarms of a burst share their times
def local_time(seconds: float, timezone: str) -> str:
    moment = datetime.fromtimestamp(seconds, load_zone(timezone))
    return f"{moment:%a %Y-%m-%d %H:%M}{f':{moment:%S}' if moment.second else ''} {moment:%Z}"
