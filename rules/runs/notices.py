"""Writes the notices of a missed run, a failed run and a paused schedule."""

from ...messages.instants import format_instant
from ...messages.notices import make_notice
from .draft import Draft
from .model import MAX_WAITING_STARTS, Run
from .run_records import run_record

MISS_EXPLANATIONS = {
    "not_buffered": "its catchup window had passed before the scheduler reached it",
    "buffer_expired": "its catchup window passed while it waited to start",
    "buffer_overrun": f"{MAX_WAITING_STARTS:,} starts were already waiting",
    "not_picked_up": "no worker claimed it within its catchup window",
}


def announce_miss(draft: Draft, run: Run) -> None:
    what = f"the run due at {format_instant(run.nominal_time)}"
    if run.count > 1:
        what += f" and the {run.count - 1:,} after it"
    message = f"{draft.key} missed {what}: {MISS_EXPLANATIONS[run.reason or '']}."
    notice = make_notice("run.missed", draft.namespace, run.run_id, message, run_record(draft.key, run))
    draft.out.notices.append(notice)


def announce_failure(draft: Draft, run: Run) -> None:
    verb = {"failed": "failed", "timed_out": "timed out", "lost": "was lost"}[run.state]
    message = f"The run of {draft.key} due at {format_instant(run.nominal_time)} {verb}"
    if run.current_try.number > 1:
        message += f" on try {run.current_try.number}"
    message += f": {run.current_try.error}" if run.current_try.error else "."
    notice = make_notice("run.failed", draft.namespace, run.run_id, message, run_record(draft.key, run))
    draft.out.notices.append(notice)


def announce_pause(draft: Draft) -> None:
    record = draft.record
    message = f"{draft.key} is paused" + (f": {record.note}" if record.note else ".")
    subject = {
        "namespace": draft.namespace,
        "schedule": draft.name,
        "paused": True,
        "on_failure": record.status == "paused_on_failure",
        "note": record.note,
        "conflict_token": record.revision,
    }
    about = f"{draft.key}#{record.revision}"
    draft.out.notices.append(make_notice("schedule.paused", draft.namespace, about, message, subject))
