"""Pauses a schedule, and ends a pause that was given an end.

A schedule that several people pause stays so for as long as any of them asked, and keeps their notes.
"""

from ...messages.commands import Pause
from ...messages.errors import Refusal, quoted
from ...messages.instants import format_instant, parse_instant
from ..times import timetable
from .draft import Draft
from .history import record_own_change
from .model import PauseDetails
from .revisions import begin_revision, unpaused_status

_MAX_EARLIER_NOTES = 3
_MAX_EARLIER_NOTE_CHARACTERS = 500


def pause(draft: Draft, command: Pause) -> dict[str, object] | None:
    """Applies a pause. Its result warns if there was one already, with another note or for longer."""
    record, asked = draft.record, _asked_end(draft, command)
    before = record.pause or PauseDetails()
    until, notes, warnings = asked, before.earlier_notes, []
    if record.paused and asked is not None and (before.until is None or before.until > asked):
        until = before.until
        warnings.append(f"stays paused until {format_instant(until) if until else 'it is resumed'}")
    note = command.note
    if record.status == "paused" and note is None:
        note = record.note
    elif record.paused and record.note and note != record.note:
        # The first is always kept, since it says why the pause began.
        kept = (*notes[:1], *notes[1:][2 - _MAX_EARLIER_NOTES :])
        notes = tuple(dict.fromkeys((*kept, record.note[:_MAX_EARLIER_NOTE_CHARACTERS])))
        warnings.append(f"had the note {quoted(record.note)}, which is kept as an earlier one")
    if (record.status, record.note, before.until) != ("paused", note, until):
        record.pause = PauseDetails(until, notes) if until or notes else None
        begin_revision(draft, "paused", note=note)
    return (
        {"warning": f"{draft.name} was paused already, and {', and '.join(warnings)}"} if warnings else None
    )


def resume_if_over(draft: Draft) -> None:
    """Ends a pause as of its `until`, however late that is noticed. The times since then are due."""
    record = draft.record
    if (until := record.paused_until) is not None and until <= draft.now:
        begin_revision(draft, unpaused_status(draft.definition, record.actions_used), pause_end=until)
        record_own_change(draft, "resume", "paused")


def _asked_end(draft: Draft, command: Pause) -> float | None:
    if command.until is None:
        return None
    until = parse_instant(command.until, timetable(draft.definition.times).zone)
    if until <= draft.now:
        raise Refusal(f"until: {format_instant(until)} has passed")
    return until
