"""Deadlines that have passed were met or breached. A later event can still prove a violation wrong."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta

from msgspec.structs import replace

from ...messages.definition import Definition
from ...messages.states import Cause
from ..runs.model import Run
from ..times import Timetable, timetable
from . import alarms
from .deadline_ranges import last_fallen, last_unexcused
from .deadlines import Check, checks_of
from .evidence import (
    automatic_run,
    cause_of,
    could_have_met,
    existed_by,
    happened_time,
    is_excused,
    is_withdrawn,
)
from .model import DeadlineRange, Evidence, Judgement, Span, StoredViolation, Tally

# With more due times than this in one pass, those that never had a chance are one violation with a count.
MAX_SINGLE_VERDICTS = 100


def judge_range(
    out: Judgement, deadline_range: DeadlineRange, evidence: Evidence, watermark: float, now: float
) -> DeadlineRange:
    definition = evidence.definitions[deadline_range.definition_revision]
    table = timetable(definition.times)
    cursors = []
    for check, cursor in zip(checks_of(definition), deadline_range.cursors, strict=True):
        last = last_fallen(deadline_range, table, check, cursor, watermark)
        if evidence.complete_until is not None:
            last = max(cursor, min(last, evidence.complete_until))
        if (until := last_unexcused(deadline_range, table, check, Span(cursor, last))) > cursor:
            _Pass(out, deadline_range, definition, check, evidence, now).judge(Span(cursor, until))
        cursors.append(last)
    return replace(deadline_range, cursors=tuple(cursors))


def review(out: Judgement, violation: StoredViolation, runs: Sequence[Run], now: float) -> None:
    """Notes when a late thing finally happened, and retracts the violation if that was in time after all."""
    happened = happened_time(runs, violation.step, violation.violation_type)
    if (
        violation.retracted_time is not None
        or violation.count > 1
        or happened in (None, violation.happened_time)
    ):
        return
    violation = replace(violation, happened_time=happened)
    if happened is not None and happened <= violation.limit:
        violation = replace(violation, retracted_time=now)
        nominal_time, what = violation.nominal_time, (violation.day, violation.step, violation.violation_type)
        out.tallies.append(Tally(*what, violation.cause, -1, nominal_time, nominal_time))
        out.tallies.append(Tally(*what, "met", 1, nominal_time, nominal_time, violation.margin_seconds))
        out.notices.append(alarms.retraction(out.record.key, violation, happened))
    out.changed_violations.append(violation)


def blame(
    deadline_range: DeadlineRange, definition: Definition, run: Run | None, step: str, limit: float
) -> tuple[Cause, str]:
    """A cause, and the same in words."""
    if deadline_range.paused_on_failure or (
        run is not None and (run.reason, run.cause) == ("paused", "job_failed")
    ):
        return "job_failed", "the schedule is paused because an earlier run failed"
    cause = "scheduler_delay" if run is None else cause_of(run, step, limit)
    if not definition.capabilities.is_sent and cause in ("scheduler_delay", "no_worker"):
        return "no_worker", "the job, which is started elsewhere, has not reported"
    if run is None:
        jitter = ", or its jitter outlasts the deadline" if definition.jitter_seconds else ""
        return cause, f"no run had been created; the scheduler was down or behind{jitter}"
    why = alarms.CAUSE_EXPLANATIONS[cause]
    if run.reason is not None and not is_withdrawn(run):
        why = f"it was {run.state} ({run.reason}), as {why}"
    elif cause == "scheduler_delay" and run.actual_time > limit:
        why = "its jitter, or an `at` that was put late, held it until after the deadline"
    elif cause == "job_slow" and step and run.state == "succeeded" and step not in run.steps:
        why = "the run succeeded without reporting this step"
    elif cause == "no_worker":
        why += f" from the queue {definition.queue}"
    elif cause == "job_failed" and (
        error := run.current_try.error or (run.earlier_tries and run.earlier_tries[-1].error)
    ):
        why += f" ({' '.join(error[:200].split())})"
    return cause, why


class _Pass:
    """One check, over the due times whose deadline has just passed."""

    def __init__(
        self,
        out: Judgement,
        deadline_range: DeadlineRange,
        definition: Definition,
        check: Check,
        evidence: Evidence,
        now: float,
    ) -> None:
        self._out = out
        self._range = deadline_range
        self._definition = definition
        self._table = timetable(definition.times)
        self._check = check
        self._runs = evidence.runs
        self._now = now

    def judge(self, span: Span) -> None:
        table = self._table
        times: list[int] = []
        time = table.next_after(span.after)
        while time is not None and time <= span.last and len(times) <= MAX_SINGLE_VERDICTS:
            times.append(time)
            time = table.next_after(time)
        if len(times) <= MAX_SINGLE_VERDICTS:
            for time in times:
                self._judge_one(time)
            return
        after = span.after
        for time in sorted(time for time in self._runs if span.after < time <= span.last):
            is_due = table.next_after(time - 1) == time
            limit = self._check.time_for(time).limit
            if is_due and could_have_met(self._runs[time], limit, self._range.deleted_time):
                self._raise_all(Span(after, time - 1))
                self._judge_one(time)
                after = time
        self._raise_all(Span(after, span.last))

    def _judge_one(self, nominal_time: int) -> None:
        check, runs = self._check, self._runs.get(nominal_time, [])
        limit = check.time_for(nominal_time).limit
        happened = happened_time(runs, check.step, check.violation_type)
        day = _day_of(self._table, nominal_time)
        if happened is not None and happened <= limit:
            self._tally(day, "met", 1, nominal_time, nominal_time, limit - happened)
        elif not is_excused(automatic_run(runs), limit, self._range.deleted_time):
            self._tally(day, self._raise(nominal_time, happened).cause, 1, nominal_time, nominal_time)

    def _raise_all(self, span: Span) -> None:
        days = list(_by_day(self._table, span))
        count = sum(count for *_, count in days)
        if count == 1:
            self._judge_one(days[0][0])
        elif count:
            violation = self._raise(days[0][0], None, count, days[-1][1])
            for first, last, its_count in days:
                self._tally(_day_of(self._table, first), violation.cause, its_count, first, last)

    def _raise(
        self, nominal_time: int, happened: float | None, count: int = 1, last: int | None = None
    ) -> StoredViolation:
        check, run = self._check, automatic_run(self._runs.get(nominal_time, []))
        expected_time, limit = check.time_for(nominal_time)
        if run is not None and run.actual_time <= limit and not existed_by(run, limit):
            run = None  # after an outage, the verdict does not depend on whether the catch-up came first
        cause, why = blame(self._range, self._definition, run, check.step, limit)
        violation = StoredViolation(
            nominal_time=nominal_time,
            step=check.step,
            violation_type=check.violation_type,
            run_id=run.run_id if run else None,
            expected_time=expected_time,
            limit=limit,
            detected_time=self._now,
            cause=cause,
            timezone=check.timezone,
            day=_day_of(self._table, nominal_time),
            happened_time=happened,
            count=count,
            last_nominal_time=last,
        )
        self._out.new_violations.append(violation)
        self._out.notices.append(alarms.alarm(self._out.record.key, violation, why))
        return violation

    def _tally(
        self, day: str, outcome: str, count: int, first: int, last: int, margin: float | None = None
    ) -> None:
        check = self._check
        self._out.tallies.append(
            Tally(day, check.step, check.violation_type, outcome, count, first, last, margin)
        )


def _day_of(table: Timetable, nominal_time: int) -> str:
    return datetime.fromtimestamp(nominal_time, table.zone).date().isoformat()


def _by_day(table: Timetable, span: Span) -> Iterator[tuple[int, int, int]]:
    """For each local day with due times in the span: the first, the last and their count."""
    first = table.next_after(span.after)
    while first is not None and first <= span.last:
        tomorrow = datetime.fromtimestamp(first, table.zone).date() + timedelta(days=1)
        end = max(first, min(span.last, int(datetime.combine(tomorrow, time(), table.zone).timestamp()) - 1))
        yield first, table.previous_before(end + 1) or first, table.count_between(first - 1, end)
        first = table.next_after(end)
