"""Warns ahead of a deadline if the run has failed or been dropped, or has too little time left.

For a schedule with steps or upstreams, `forecasts.py` decides when to warn.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ...messages.definition import Definition
from ..incidents import next_sequence
from ..runs.model import Run
from ..times import timetable
from . import alarms, incidents
from .ancestors import is_pipeline
from .causes import blame, usual_duration
from .deadline_ranges import judged_until, next_time
from .deadlines import Check, checks_of
from .evidence import automatic_run, happened_time, is_excused, is_not_needed, is_withdrawn
from .model import Blame, DeadlineRange, DeadlineRecord, Evidence, Judgement, NominalSpan, Unmet
from .waivers import is_waived

_MAX_SAMPLES = 10
# A run gets this long to be started before it is judged by the clock.
_GRACE_SECONDS = 1.0
_MAX_LOOKS_A_PASS = 100
_MAX_WARNINGS_KEPT = 100


def sample_duration(record: DeadlineRecord, run: Run) -> DeadlineRecord:
    """Returns the record with the run's duration among the recent ones, if the run is a new success."""
    current = run.current_try
    began = current.start_time or current.sent_time
    if run.state != "succeeded" or run.nominal_time <= record.last_sampled or not (began and run.close_time):
        return record
    recent = (*record.recent_seconds, max(0.0, run.close_time - began))[-_MAX_SAMPLES:]
    return replace(
        record, recent_seconds=recent, last_sampled=run.nominal_time, reports_starts=current.announced
    )


def warn_if_over(out: Judgement, run: Run, evidence: Evidence, now: float) -> None:
    """Warns if a run that has just changed closed without success, with a deadline still ahead."""
    if run.is_open or run.state == "succeeded" or is_withdrawn(run):
        return
    nominal_time = run.last_nominal_time or run.nominal_time
    runs = evidence.runs.get(nominal_time, [])
    for deadline_range in out.record.ranges:
        definition = evidence.definitions[deadline_range.definition_revision]
        if is_pipeline(definition):
            continue
        if ahead := checks_ahead(deadline_range, definition, nominal_time, runs, now):
            check = min(ahead, key=lambda check: check.time_for(nominal_time).limit)
            limit = check.time_for(nominal_time).limit
            found = blame(out.record, deadline_range, evidence, run, check, limit)
            warn(out, deadline_range, nominal_time, check, run, found, now)


def warn_if_retry_is_late(out: Judgement, run: Run, evidence: Evidence, now: float) -> None:
    """Warns if a try failed too late for the next, which can happen after `look_ahead` found it on course."""
    usual_seconds = usual_duration(out.record)
    if usual_seconds is None or not (run.is_open and run.earlier_tries):
        return
    runs = evidence.runs[run.nominal_time]
    for deadline_range in out.record.ranges:
        definition = evidence.definitions[deadline_range.definition_revision]
        check = _end_check(definition)
        ahead = checks_ahead(deadline_range, definition, run.nominal_time, runs, now)
        if check is None or check not in ahead:
            continue
        if run.earlier_tries[-1].close_time + usual_seconds > check.time_for(run.nominal_time).limit:
            why = f"recent runs took about {usual_seconds:,.0f} s, and a try failed too late for that"
            warn(out, deadline_range, run.nominal_time, check, run, Blame("job_failed", why), now)


def checks_ahead(
    deadline_range: DeadlineRange, definition: Definition, nominal_time: int, runs: Sequence[Run], now: float
) -> list[Check]:
    """Returns the deadlines of that time that have not passed, been met or been excused."""
    return [
        check
        for check, cursor in zip(checks_of(definition), deadline_range.cursors, strict=True)
        if cursor < nominal_time <= (nominal_time if deadline_range.until is None else deadline_range.until)
        and check.time_for(nominal_time).limit > now
        and not is_excused(automatic_run(runs), now, deadline_range.deleted_time)
        and happened_time(runs, check.step, check.violation_type) is None
        and not is_not_needed(runs, check.step)
    ]


def next_look_time(
    record: DeadlineRecord, deadline_range: DeadlineRange, definition: Definition
) -> float | None:
    return next((time for _, time in _looks(record, deadline_range, definition)), None)


def spans_to_look_at(
    record: DeadlineRecord, definitions: Mapping[int, Definition], instant: float
) -> Iterator[NominalSpan]:
    for deadline_range in record.ranges:
        definition = definitions[deadline_range.definition_revision]
        if times := _times_to_look_at(record, deadline_range, definition, instant):
            yield NominalSpan(times[0] - 1, times[-1])


def look_ahead(
    out: Judgement, deadline_range: DeadlineRange, evidence: Evidence, watermark: float, now: float
) -> DeadlineRange:
    """Warns of runs that are behind. Each is looked at once, when one of the usual length must begin."""
    definition = evidence.definitions[deadline_range.definition_revision]
    check, usual_seconds = _end_check(definition), usual_duration(out.record)
    if check is None or usual_seconds is None or evidence.complete_until is not None:
        return deadline_range
    withdrawal, deleted_time = deadline_range.withdrawal, deadline_range.deleted_time
    for nominal_time in _times_to_look_at(out.record, deadline_range, definition, watermark):
        deadline_range = replace(deadline_range, risk_cursor=nominal_time)
        runs, limit = evidence.runs.get(nominal_time, []), check.time_for(nominal_time).limit
        run = automatic_run(runs)
        has_succeeded = happened_time(runs, "", "END_TIME_BREACH") is not None
        was_withdrawn = withdrawal is not None and nominal_time > withdrawal.after
        if limit <= now or has_succeeded or was_withdrawn or is_excused(run, limit, deleted_time):
            continue
        beginnings = (_try_began(each, out.record.reports_starts) for each in runs if each.is_open)
        began = min((time for time in beginnings if time is not None), default=None)
        if began is None or began + usual_seconds > limit:
            cause, why, *_ = blame(out.record, deadline_range, evidence, run, check, now)
            why = f"it is not running ({why})" if began is None else "it started too late for that"
            why = f"recent runs took about {usual_seconds:,.0f} s, and {why}"
            warn(out, deadline_range, nominal_time, check, run, Blame(cause, why), now)
    return deadline_range


def _try_began(run: Run, reports_starts: bool) -> float | None:
    """Returns when the try began. Where workers report only completions, its sending has to pass for that."""
    current = run.current_try
    may_have_begun = run.state == "running" or (run.state == "queued" and not reports_starts)
    if current.start_time is None and may_have_begun:
        return current.sent_time or run.dispatch_time
    return current.start_time


def forget_old_warnings(record: DeadlineRecord) -> tuple[int, ...]:
    judged = judged_until(record)
    return tuple(time for time in record.warned if time > judged)


def _end_check(definition: Definition) -> Check | None:
    """Returns the deadline for the end of a run that is one job and waits for no other."""
    if is_pipeline(definition):
        return None
    ends = (check for check in checks_of(definition) if check.violation_type == "END_TIME_BREACH")
    return next((check for check in ends if not check.step), None)


def _looks(
    record: DeadlineRecord, deadline_range: DeadlineRange, definition: Definition
) -> Iterator[tuple[int, float]]:
    """Yields the nominal times to come, each with when to look at it."""
    usual_seconds = usual_duration(record)
    if usual_seconds is None or (check := _end_check(definition)) is None:
        return
    table = timetable(definition.times)
    judged = deadline_range.cursors[checks_of(definition).index(check)]
    time = next_time(deadline_range, table, max(deadline_range.risk_cursor, judged))
    while time is not None:
        yield time, max(time + _GRACE_SECONDS, check.time_for(time).limit - usual_seconds)
        time = next_time(deadline_range, table, time)


def _times_to_look_at(
    record: DeadlineRecord, deadline_range: DeadlineRange, definition: Definition, instant: float
) -> list[int]:
    times: list[int] = []
    for nominal_time, look_time in _looks(record, deadline_range, definition):
        if look_time > instant or len(times) == _MAX_LOOKS_A_PASS:
            break
        times.append(nominal_time)
    return times


def warn(
    out: Judgement,
    deadline_range: DeadlineRange,
    nominal_time: int,
    check: Check,
    run: Run | None,
    found: Blame,
    now: float,
    predicted_end: float | None = None,
) -> bool:
    """Sends the one warning that a due time gets, unless it has had it. Returns whether it did."""
    record = out.record
    if is_waived(out.windows, record.key, out.labels, nominal_time, run, now):
        return False
    warned = record.warned
    # Only the newest are kept, so a time that is older than all of a full set may have had its warning.
    if nominal_time in warned or (len(warned) == _MAX_WARNINGS_KEPT and nominal_time < warned[0]):
        return False
    out.record = replace(record, warned=tuple(sorted((*warned, nominal_time))[-_MAX_WARNINGS_KEPT:]))
    unmet = Unmet(
        check.step, check.violation_type, nominal_time, True, deadline_range.deleted_time is not None
    )
    may_repeat = record.forecast is not None and nominal_time <= record.forecast.cleared_until
    repeat = f"#{next_sequence(record.notice_sequence, now)}" if may_repeat else ""
    warning = alarms.warning(record.key, nominal_time, check, run, found, predicted_end, repeat)
    incidents.announce_problem(out, warning, unmet, 0, now)
    out.warning_causes.append(found.cause)
    return True
