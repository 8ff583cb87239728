"""Announces failed runs, missed runs and pauses, and the recovery that ends their incident."""

from msgspec.structs import asdict, replace

from ...messages.amounts import counted
from ...messages.instants import format_instant
from ...messages.notices import IncidentState, Notice, NoticeKind, RunResolution, make_notice, with_routing
from ..incidents import OpenIncident, incident_state, next_sequence, with_problem
from ..shell_commands import about_run, next_command
from ..sla.alarms import CAUSE_EXPLANATIONS
from .draft import Draft
from .model import MAX_WAITING_STARTS, Run
from .run_records import run_record

MISS_EXPLANATIONS = {
    "not_buffered": "its catchup window had passed before the scheduler reached it",
    "buffer_expired": "its catchup window passed while it waited to start",
    "buffer_overrun": f"{MAX_WAITING_STARTS:,} starts were already waiting",
    "not_picked_up": "no worker claimed it within its catchup window",
    "upstream_timeout": "its upstream did not succeed in time",
}


def announce_miss(draft: Draft, run: Run) -> None:
    what = f"the run due at {format_instant(run.nominal_time)}"
    if run.count > 1:
        what += f" and the {run.count - 1:,} after it"
    why = MISS_EXPLANATIONS[run.reason or ""]
    if run.reason == "not_buffered" and run.cause is None:
        why = "its `at` was put after its time"
    elif not draft.definition.capabilities.is_sent and run.reason == "not_picked_up":
        why = "the job, which is started elsewhere, has not reported"
    elif run.reason == "upstream_timeout" and run.waiting_for:
        why = f"its upstream {run.blocked_by or run.waiting_for[0].name} did not succeed in time"
    elif run.reason in ("buffer_expired", "buffer_overrun") and run.cause:
        why += f", as {CAUSE_EXPLANATIONS[run.cause]}"
    _announce_run(draft, run, "run.missed", f"{draft.key} missed {what}: {why}.")


def announce_failure(draft: Draft, run: Run) -> None:
    verb = {"failed": "failed", "timed_out": "timed out", "lost": "was lost"}[run.state]
    message = f"The run of {draft.key} due at {format_instant(run.nominal_time)}"
    if run.by and run.by.requested_by:
        message += f", which {run.by.requested_by} asked for,"
    message += f" {verb}"
    if run.current_try.number > 1:
        message += f" on try {run.current_try.number}"
    if run.state == "timed_out" and run.alive_time is None and run.current_try.start_time is None:
        message += ", and no worker reported taking it"
    message += f": {run.current_try.error}" if run.current_try.error else "."
    _announce_run(draft, run, "run.failed", message)


def announce_pause(draft: Draft) -> None:
    record = draft.record
    on_failure = record.status == "paused_on_failure"
    by = None if on_failure else draft.by
    message = (
        f"{draft.key} is paused" + (f" by {by}" if by else "") + (f": {record.note}" if record.note else ".")
    )
    subject = {
        "namespace": draft.namespace,
        "schedule": draft.name,
        "paused": True,
        "on_failure": on_failure,
        "note": record.note,
        "paused_by": by,
        "conflict_token": record.revision,
    }
    notice = make_notice(
        "schedule.paused", draft.namespace, f"{draft.key}#{record.revision}", message, subject
    )
    _send(draft, notice, _note_problem(draft, "schedule.paused", draft.now, 0) if on_failure else None)


def note_success(draft: Draft, run: Run, close_time: float) -> None:
    """Marks the incident as mended, unless one of its runs ended later than this one."""
    record = draft.record
    if record.incident is None:
        if record.notice_sequence or not record.last_failure_time:
            return
        # An older node wrote the record last. It announced that failure, or dropped an incident unclosed.
        failure_time = record.last_failure_time
        record.incident = OpenIncident(failure_time, 0, last_time=failure_time)
    incident = record.incident
    is_later = _end_time(run, close_time) >= incident.last_time or incident.last_time > draft.now
    if is_later or run.run_id == incident.last_run_id:
        record.incident = replace(incident, has_succeeded=True)


def announce_recovery(draft: Draft, incident: OpenIncident) -> None:
    """Closes the incident if it is over. A schedule that a failure has paused must first be resumed."""
    record = draft.record
    if record.status == "deleted" or any(revision.status == "deleted" for revision in draft.out.revisions):
        _close_incident(draft, incident, "deleted", f"{draft.key} has been deleted")
    elif incident.has_succeeded and record.status != "paused_on_failure":
        _close_incident(draft, incident, "succeeded", f"{draft.key} has succeeded")


def announce_skip(draft: Draft, run: Run) -> None:
    """Closes the incident if the skipped run is its latest, as a success of that time would."""
    incident = draft.record.incident
    if incident and incident.last_run_id == run.run_id and draft.record.status != "paused_on_failure":
        message = f"{draft.key} has skipped the run due at {format_instant(run.nominal_time)} "
        message += f"at the request of {draft.by}" if draft.by else "on request"
        draft.record.excused_until = incident.last_time
        _close_incident(draft, incident, "skipped", message)


def _close_incident(draft: Draft, incident: OpenIncident, resolution: RunResolution, message: str) -> None:
    record = draft.record
    what = counted(incident.count, "failed or missed run") if incident.count else "a failure"
    message += f", after {what} since {format_instant(int(incident.since))}."
    sequence = record.notice_sequence = next_sequence(record.notice_sequence, draft.now)
    record.incident = None
    if incident.first_sequence:
        draft.measure("incidents", 1, "runs", "closed")
    subject = {"namespace": draft.namespace, "schedule": draft.name, "resolution": resolution}
    notice = make_notice("run.recovered", draft.namespace, f"{draft.key}#{sequence}", message, subject)
    _send(draft, notice, incident_state(draft.key, "runs", incident, sequence, is_open=False))


def _announce_run(draft: Draft, run: Run, kind: NoticeKind, message: str) -> None:
    record, earlier = draft.record, draft.record.incident
    time = _end_time(run, run.close_time or draft.now)
    state = _note_problem(draft, kind, time, run.count)
    assert record.incident is not None
    # Word of a failure can come after that of a later success. It is announced all the same.
    is_over = time < record.last_result_time <= draft.now and (earlier is None or earlier.has_succeeded)
    record.incident = replace(record.incident, has_succeeded=is_over)
    if time >= record.incident.last_time or record.incident.last_time > draft.now:
        record.incident = replace(record.incident, last_time=time, last_run_id=run.run_id)
    command = about_run("why", run.run_id) if run.manual else next_command(draft.key, run.nominal_time)
    fields = {**asdict(run_record(draft.key, run)), "next_command": command}
    _send(draft, make_notice(kind, draft.namespace, run.run_id, message, fields), state)


def _note_problem(draft: Draft, kind: NoticeKind, time: float, count: int) -> IncidentState:
    record = draft.record
    earlier = record.incident if record.incident and record.incident.first_sequence else None
    if earlier is None:
        draft.measure("incidents", 1, "runs", "opened")
    sequence = record.notice_sequence = next_sequence(record.notice_sequence, draft.now)
    record.incident = with_problem(earlier, sequence, time, kind, count)
    return incident_state(draft.key, "runs", record.incident, sequence, is_open=True)


def _end_time(run: Run, close_time: float) -> float:
    """Returns when a run ended. Its worker's clock may be behind, but it cannot have ended unsent."""
    return max(close_time, run.dispatch_time or 0.0)


def _send(draft: Draft, notice: Notice, incident: IncidentState | None) -> None:
    draft.out.notices.append(with_routing(notice, draft.definition.labels, incident))
