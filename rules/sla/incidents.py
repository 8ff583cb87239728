"""Sends the notices about a schedule's deadlines, and keeps the incident that they belong to.

An alarm or a warning leaves its deadline *unmet*. That lasts until the thing happens, however late, or the
same deadline of a later due time is met. The incident is open while any deadline is unmet.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ...messages.notices import DeadlineResolution, Notice, with_routing
from ..incidents import OpenIncident, incident_state, next_sequence, with_problem
from . import alarms
from .deadlines import Check, checks_of
from .evidence import happened_time, is_not_needed, is_skipped
from .model import Evidence, Judgement, StoredViolation, Unmet


def announce_problem(out: Judgement, notice: Notice, new: Unmet, count: int, now: float) -> None:
    """Sends an alarm or a warning, which opens the incident or adds to it."""
    record, kind = out.record, "sla.at_risk" if new.is_warning else "sla.alarm"
    if record.incident is None:
        out.incident_changes.append("opened")
    unmet = [each for each in record.unmet if not _supersedes(new, each)]
    if not any(_supersedes(each, new) for each in unmet):
        unmet.append(new)
    sequence = next_sequence(record.notice_sequence, now)
    incident = with_problem(record.incident, sequence, now, kind, count)
    out.record = replace(record, incident=incident, unmet=tuple(unmet))
    _send(out, notice, now)


def announce_happening(out: Judgement, violation: StoredViolation, happened: float, now: float) -> None:
    """Sends word that what a violation is about has happened: late or, if it is retracted, in time."""
    words = alarms.made_good if violation.retracted_time is None else alarms.retraction
    _forget(out, Unmet(violation.step, violation.violation_type, violation.nominal_time))
    _send(out, words(out.record.key, violation, happened), now)


def note_met(out: Judgement, check: Check, nominal_time: int, now: float) -> None:
    """Takes in a deadline that was met, which ends the incident if no other is unmet."""
    if out.record.unmet:
        _mend(out, check, nominal_time, "met", now)


def note_on_course(out: Judgement, cleared: Sequence[Unmet], standing: Sequence[Unmet], now: float) -> None:
    """Takes back warnings whose root has been mended. Those `standing` keep the incident open."""
    record, times = out.record, {each.nominal_time for each in cleared}
    unmet = [each for each in record.unmet if not (each.is_warning and each.nominal_time in times)]
    # Only a deadline's latest warning is on record, so an earlier one may have to take its place.
    for warning in reversed(standing):
        unmet += [] if any(_supersedes(each, warning) for each in unmet) else [warning]
    warned = tuple(time for time in record.warned if time not in times)
    out.record = replace(record, warned=warned, unmet=tuple(unmet) if record.incident else ())
    if record.incident is not None and not unmet:
        _resolve(out, cleared[-1], "on_course", now)


def close_if_over(out: Judgement, evidence: Evidence, now: float) -> None:
    """Ends the incident if runs that have just changed mend it, or its deadlines no longer apply."""
    definition = evidence.newest_definition
    checks = checks_of(definition) if definition else ()
    for check in checks:
        for time in evidence.dirty_times:
            happened = happened_time(evidence.runs.get(time, []), check.step, check.violation_type)
            if happened is not None and happened <= check.time_for(time).limit:
                note_met(out, check, time, now)
            elif happened is not None and Unmet(check.step, check.violation_type, time) in out.record.unmet:
                _mend(out, check, time, "late", now)  # the last of the times that share one violation

    record, in_force = out.record, {(check.step, check.violation_type) for check in checks}
    standing = [each for each in record.unmet if not each.is_deleted]
    unmet = tuple(
        each
        for each in standing
        if (each.step, each.violation_type) in in_force
        and (not each.is_warning or each.nominal_time in record.warned)
        and not is_skipped(runs := evidence.runs.get(each.nominal_time, []))
        and not is_not_needed(runs, each.step)
    )
    out.record = replace(record, unmet=unmet)
    if record.incident is not None and not unmet:
        _resolve(out, record.unmet[-1], "withdrawn" if standing else "deleted", now)


def _mend(out: Judgement, check: Check, nominal_time: int, how: DeadlineResolution, now: float) -> None:
    mended = Unmet(check.step, check.violation_type, nominal_time)
    _forget(out, mended)
    if not out.record.unmet:
        _resolve(out, mended, how, now)


def _resolve(out: Judgement, last: Unmet, how: DeadlineResolution, now: float) -> None:
    sequence = next_sequence(out.record.notice_sequence, now)
    _send(out, alarms.all_clear(out.record.key, last, how, sequence), now)


def _supersedes(one: Unmet, other: Unmet) -> bool:
    """Says whether `one` takes the place of `other`. A warning never takes that of an alarm."""
    is_same_check = (one.step, one.violation_type) == (other.step, other.violation_type)
    return is_same_check and one.nominal_time >= other.nominal_time and one.is_warning <= other.is_warning


def _forget(out: Judgement, mended: Unmet) -> None:
    """Drops what the deadline mends. A warning about an earlier due time stands until that is judged."""
    unmet = tuple(
        each
        for each in out.record.unmet
        if not _supersedes(mended, each) or (each.is_warning and each.nominal_time < mended.nominal_time)
    )
    out.record = replace(out.record, unmet=unmet)


def _send(out: Judgement, notice: Notice, now: float) -> None:
    """Sends a notice with the incident's state, and closes the incident if nothing is unmet."""
    record = out.record
    sequence, is_open = next_sequence(record.notice_sequence, now), bool(record.unmet)
    # Without an incident on record, an older node may have raised the alarm.
    state = incident_state(
        record.key, "deadlines", record.incident or OpenIncident(now, 0), sequence, is_open=is_open
    )
    if record.incident is not None and not is_open:
        out.incident_changes.append("closed")
    out.record = replace(record, notice_sequence=sequence, incident=record.incident if is_open else None)
    out.notices.append(with_routing(notice, out.labels, state))
