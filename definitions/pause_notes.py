"""Says what applying a file leaves paused or running against what the file seems to say."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from ..messages.errors import quoted
from ..messages.replies import ScheduleSummary
from .change_plan import Change
from .schedule_file import ScheduleFile


class PauseNote(Struct, frozen=True):
    schedule: str
    paused: bool  # now
    paused_after: bool
    note: str | None

    def words(self) -> str:
        if not self.paused:
            return "was resumed, and keeps running although the file has paused = true"
        why = f" ({quoted(self.note)})" if self.note else ""
        return f"is paused{why}, and {'stays so' if self.paused_after else 'the file resumes it'}"


def pause_notes(
    file: ScheduleFile, existing: Iterable[ScheduleSummary], planned: Sequence[Change]
) -> list[PauseNote]:
    """Returns a note for each pause that is not as the file has it. Only an edit changes a pause."""
    edited = {change.schedule for change in planned if change.action == "update"}
    notes = []
    for summary in existing:
        wanted = file.definitions.get(summary.schedule)
        if wanted is None or summary.paused == bool(wanted.paused):
            continue
        is_set = summary.schedule in edited and wanted.paused is not None
        if summary.paused or not is_set:
            notes.append(
                PauseNote(summary.schedule, summary.paused, summary.paused and not is_set, summary.note)
            )
    return notes
