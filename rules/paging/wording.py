"""Words the page for one notice."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...messages.amounts import counted
from ...messages.instants import format_instant
from ...messages.scalars import printable
from ..shell_commands import about_schedule
from .pages import Action, Page, Severity
from .reading import ReceivedNotice

_TITLES: dict[str, tuple[Severity, str]] = {
    "run.failed": ("failure", "Run failed: {subject}"),
    "run.failed timed_out": ("failure", "Run timed out: {subject}"),
    "run.failed lost": ("failure", "Run lost: {subject}"),
    "run.missed": ("failure", "Run missed: {subject}"),
    "schedule.paused": ("failure", "Paused after a failure: {subject}"),
    "run.recovered": ("success", "Recovered: {subject}"),
    "run.recovered deleted": ("success", "Closed: {subject} was deleted"),
    "run.recovered skipped": ("success", "Closed: the run of {subject} was skipped on request"),
    "sla.alarm": ("failure", "Deadline missed: {subject} did not {verb} in time"),
    "sla.at_risk": ("warning", "At risk: {subject} may not {verb} in time"),
    "sla.retracted": ("success", "All clear: {subject} did {verb} in time"),
    "sla.resolved": ("success", "Resolved: {subject}"),
    "sla.resolved late": ("success", "Resolved: {subject} did {verb}, though late"),
    "sla.resolved met": ("success", "Resolved: {subject} did {verb} in time"),
    "sla.resolved on_course": ("success", "Resolved: {subject} is no longer at risk"),
    "sla.resolved withdrawn": ("success", "Closed: the deadline of {subject} no longer applies"),
    "sla.resolved deleted": ("success", "Closed: {name} was deleted"),
}
_VERBS = {"START_TIME_BREACH": "start", "END_TIME_BREACH": "finish", "": "finish"}
_MAX_QUOTED_LINES = 10
# With the rest of a page, this fits the 2,000 characters of the stricter chat services.
_MAX_QUOTED_CHARACTERS = 1_000
_MAX_HEADLINE_CHARACTERS = 500
# A result holds the last 4 KiB of a command's output, so one this long may begin inside a line.
_CUT_OUTPUT_BYTES = 4_000


def page_for(notice: ReceivedNotice, action: Action, remarks: Sequence[str] = ()) -> Page:
    """Returns the notice's page. `remarks` are lines to add before the command to run next."""
    severity, title = heading(notice)
    command = notice.text("next_command") if notice.role != "all_clear" else ""
    if notice.kind == "schedule.paused":
        command = about_schedule("resume", notice.namespace, notice.schedule)
    lines = _failure_lines(notice) or [notice.text("message").removesuffix(f" Next: {command}")]
    # On a line of its own, the command is easy to copy.
    body = "\n".join([*lines, *remarks, *([f"Next: {command}"] if command else [])])
    incident = f"notice#{notice.id}" if action == "inform" else notice.incident
    return Page(incident, action, severity, title, body, notice.fields, sources=(notice.id,))


def reminder(notice: ReceivedNotice, action: Action, repeats: int) -> Page:
    """Returns the page for the latest of `repeats` notices that nobody has been paged for."""
    remark = f"This incident has had {counted(repeats, 'new notice')} since its last page."
    if (state := notice.state) and state.count:
        what = "failed or missed run" if notice.subject == "runs" else "missed deadline"
        remark = f"{counted(state.count, what)} since {format_instant(int(state.since.timestamp()))}."
    page = page_for(notice, action, [remark])
    return replace(page, title=f"{page.title} (again)", notice=page.notice | {"repeats": repeats})


def quiet_close(incident: str, why: str, sources: tuple[str, ...] = ()) -> Page:
    return Page(incident, "close", "success", why, why, {"message": why}, is_quiet=True, sources=sources)


def heading(notice: ReceivedNotice) -> tuple[Severity, str]:
    variant = f"{notice.kind} {notice.text('resolution') or notice.text('state')}"
    severity, title = _TITLES.get(variant) or _TITLES.get(notice.kind, ("info", "Notice from Dueline"))
    subject = f'step "{step}" of {notice.name}' if (step := notice.text("step")) else notice.name
    verb = _VERBS.get(notice.text("violation_type"), "meet a deadline")
    return "warning" if notice.is_warning else severity, title.format(
        subject=subject, name=notice.name, verb=verb
    )


def _failure_lines(notice: ReceivedNotice) -> list[str]:
    """Returns what failed and then the last lines of its error or output, or nothing if there are none."""
    message, error, result = (notice.fields.get(name) for name in ("message", "error", "result"))
    if notice.kind != "run.failed" or not isinstance(error, str) or not str(message).endswith(error):
        return []
    headline, *quoted = _lines(error) or [""]
    output = result.get("output") if isinstance(result, dict) else None
    if isinstance(output, str) and (printed := _lines(output)):
        if len(output.encode()) >= _CUT_OUTPUT_BYTES:
            printed = printed[1:] or printed
        status, _, tail = error.partition(": ")
        if tail and output.strip().endswith(tail):
            # A command's error ends with its output, cut to a length.
            headline, quoted = status, printed
        quoted = quoted or printed
    opening = str(message).removesuffix(error) + _shortened(headline, _MAX_HEADLINE_CHARACTERS)
    return [printable(opening), *(f"> {line}" for line in _last_lines(quoted))]


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _last_lines(lines: list[str]) -> list[str]:
    """Returns as many whole lines as fit. Only a last line that is too long by itself is cut."""
    kept = [printable(line) for line in lines[-_MAX_QUOTED_LINES:]]
    while len(kept) > 1 and sum(map(len, kept)) > _MAX_QUOTED_CHARACTERS:
        del kept[0]
    return [_shortened(line, _MAX_QUOTED_CHARACTERS) for line in kept]


def _shortened(line: str, limit: int) -> str:
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
