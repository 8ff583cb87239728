"""Tells how one due time stands with its deadlines."""

from ....messages.amounts import format_duration
from ....messages.diagnoses import DeadlineStatus, Phase, Span
from ....messages.instants import optional_datetime, to_datetime
from ....messages.names import parent_id_of
from ....messages.plain_words import cause_words, words
from ....rules.sla.alarms import PUT_LATE_EXPLANATION, verb_for
from ....rules.sla.causes import explain_cause
from ....rules.sla.deadlines import Check, checks_of, deadlines_apply
from ....rules.sla.evidence import happened_time, is_excused, is_not_needed
from ....rules.sla.model import StoredViolation
from ....rules.sla.waivers import is_waived
from ..wording import excerpt
from .facts import Facts, is_due

_PHASE_ADVICE: dict[Phase, str] = {
    "generate": "Run `dueline doctor`: the scheduler was late.",
    "overlap_wait": "Make the job faster or the schedule less frequent, so that starts need not wait.",
    "window": "Move the window, or give it `waive_deadlines = true`.",
    "upstream": "Have the upstream finish earlier, or move the deadline.",
    "pool": "Raise the pool's limits, or this job's `priority`.",
    "callback": "See why completions arrive late.",
    "publish": "Look at RabbitMQ's alarms, and at the load on the node.",
    "pickup": "Add workers, or give the job a queue of its own.",
    "run": "Make the job faster, start it earlier, or move the deadline.",
}


def deadline_statuses(facts: Facts) -> list[DeadlineStatus]:
    if not _has_deadlines(facts):
        return []
    statuses = (_status(facts, check) for check in checks_of(facts.definition))
    return [status for status in statuses if status is not None]


def deadline_sentences(facts: Facts, statuses: list[DeadlineStatus]) -> list[str]:
    sentences = []
    for status in statuses:
        violation = _violation(facts, status.step or "", status.violation_type)
        subject = f"Its step {excerpt(status.step)}" if status.step else "It"
        verb = verb_for(status.violation_type)
        deadline = f"its deadline to {verb} by {facts.at(status.expected_time.timestamp())}"
        if status.status == "breached":
            if status.happened_time is not None:
                deadline += (
                    f", by {format_duration((status.happened_time - status.expected_time).total_seconds())}"
                )
            cause = f": {_cause(facts, violation)}" if violation else ""
            sentences.append(f"{subject} missed {deadline}{cause}.")
        elif violation is not None:
            sentences.append(f"{subject} met {deadline}. Word of that came late, so the alarm was retracted.")
    return sentences


def deadline_advice(statuses: list[DeadlineStatus], timeline: list[Span]) -> list[str]:
    """Returns advice on the phase that took longest, of those that came before what was late."""
    breached = [status for status in statuses if status.status == "breached"]
    only_start = all(status.violation_type == "START_TIME_BREACH" and not status.step for status in breached)
    spans = [span for span in timeline if span.seconds and not (only_start and span.phase == "run")]
    if not (breached and spans):
        return []
    longest = max(spans, key=lambda span: span.seconds)
    phase, took = words(longest.phase), format_duration(longest.seconds)
    return [f'The longest phase was "{phase}", at {took}. {_PHASE_ADVICE[longest.phase]}']


def _cause(facts: Facts, violation: StoredViolation) -> str:
    if violation.put_late:
        return PUT_LATE_EXPLANATION
    if violation.blocked_by and violation.root_cause:
        return f"it was held up by {_root(facts, violation.blocked_by)} ({cause_words(violation.root_cause)})"
    return explain_cause(violation.cause, facts.run, violation.step, violation.expected_time)


def _root(facts: Facts, run_id: str) -> str:
    """Names the run or the step that a violation blames. A step's name goes when its run is pruned."""
    parent_id = parent_id_of(run_id)
    if parent_id is None:
        return run_id
    name = facts.root_steps.get(run_id)
    return f"the step {excerpt(name)} of {parent_id}" if name else f"a step of {parent_id}"


def _has_deadlines(facts: Facts) -> bool:
    revision = facts.revisions.in_force
    if (facts.run and facts.run.manual) or not is_due(facts.definition.times, facts.time):
        return False
    if facts.was_put_late:
        return any(facts.time in later.late_times for later in facts.revisions.later)
    return revision is not None and deadlines_apply(revision)


def _status(facts: Facts, check: Check) -> DeadlineStatus | None:
    """Returns how a deadline stands, or None if it was withdrawn or its evidence has been pruned."""
    expected_time, limit = check.time_for(facts.time)
    runs = [run for run in (facts.run, *facts.manual_runs) if run and not run.is_trigger]
    violation = _violation(facts, check.step, check.violation_type)
    happened = happened_time(runs, check.step, check.violation_type)
    if happened is None and violation is not None:
        happened = violation.happened_time
    is_met = happened is not None and happened <= limit
    if violation is None and not is_met:
        had_row = facts.revisions.generated and facts.time <= facts.schedule.record.cursor
        deleted_time = next((each.time for each in facts.revisions.later if each.status == "deleted"), None)
        is_lifted = is_excused(facts.run, limit, deleted_time) or is_not_needed(runs, check.step)
        if is_lifted or (had_row and facts.run is None):
            return None
        if is_waived(facts.windows, facts.key, facts.definition.labels, facts.time, facts.run, limit):
            return None
    return DeadlineStatus(
        step=check.step or None,
        violation_type=check.violation_type,
        expected_time=to_datetime(expected_time),
        status="met" if is_met else "pending" if facts.now <= limit and violation is None else "breached",
        happened_time=optional_datetime(happened),
    )


def _violation(facts: Facts, step: str, violation_type: str) -> StoredViolation | None:
    return next((v for v in facts.violations if (v.step, v.violation_type) == (step, violation_type)), None)
