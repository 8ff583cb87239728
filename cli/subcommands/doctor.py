"""`dueline doctor`: prints what is wrong with an installation or a schedule."""

from datetime import datetime
from typing import Annotated

import typer
from rich.padding import Padding
from rich.text import Text

from ...messages.amounts import counted, format_duration
from ...messages.diagnoses import Diagnosis, Finding
from ...messages.names import ALL_NAMESPACES, name_of, schedule_key
from ...messages.plain_words import words
from ...queries.diagnosis.wording import run_command
from ..completion import schedule_names
from ..connection import Target, online
from ..failures import EXIT_FAILURE
from ..options import JsonOption, LabelOption, labels_of
from ..output import console, local_time, print_json, text
from ..periods import SinceOption, period_of

_SCHEDULES_SHOWN = 5
_STYLES = {"critical": "bold red", "warning": "bold yellow", "over": "bold green"}
_FAULTS = {
    "system": "the system's fault",
    "workers": "the workers' fault",
    "schedule": "the schedule's own",
    "sender": "the sender's fault",
}


@online
def doctor(
    target: Target,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="Only this schedule.", autocompletion=schedule_names),
    ] = None,
    label: LabelOption = None,
    since: SinceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find what is wrong now, or was mended in the last hour, in all namespaces. Exits 1 if unhealthy."""
    first = period_of(since, None, None, datetime.now().astimezone()).first
    namespace = target.namespace or (None if name else ALL_NAMESPACES)
    with target.client() as client:
        diagnosis = client.doctor(
            namespace=namespace, schedule=name, labels=labels_of(label), since=first and first.astimezone()
        )
    if as_json:
        print_json(diagnosis)
    else:
        for finding in diagnosis.findings:
            _print_finding(finding, diagnosis.time)
        _print_verdict(diagnosis)
    if not diagnosis.healthy:
        raise typer.Exit(EXIT_FAILURE)


def _print_finding(finding: Finding, now: datetime) -> None:
    screen = console()

    def indented(line: str, columns: int = 2) -> None:
        screen.print(Padding(text(line), (0, 0, 0, columns), expand=False))

    status = finding.severity if finding.ongoing else "over"
    heading = text(f"{status.upper()} {words(finding.code).capitalize()}", _STYLES.get(status, "bold"))
    screen.print(Text.assemble(heading, text(f" ({_FAULTS.get(finding.fault, finding.fault)})")))
    indented(finding.summary)
    indented(_period(finding, now))
    shown = finding.schedules[:_SCHEDULES_SHOWN]
    details = [f"{name_of(schedule_key(each.namespace, each.schedule))}: {each.detail}" for each in shown]
    for line in finding.evidence:
        if line.removesuffix(".") not in details:
            indented(f"Evidence: {line}")
    for line in details:
        indented(line, 4)
    if finding.schedule_count > len(shown):
        indented(f"and {finding.schedule_count - len(shown):,} more", 4)
    screen.print(text(f"  Remedy: {finding.remedy}"), soft_wrap=True)  # so that its commands can be copied
    if run_id := next((each.run_id for each in shown if each.run_id), None):
        screen.print(text(f"  Next: {run_command('why', run_id)[1:-1]}"), soft_wrap=True)
    print()


def _period(finding: Finding, now: datetime) -> str:
    if finding.until is not None:
        return (
            f"From {local_time(finding.since or finding.until)} to {local_time(finding.until)}. It is over."
        )
    if finding.since is None:
        return "Still going on."
    length = format_duration((now - finding.since).total_seconds())
    return f"Since {local_time(finding.since)}, for {length}, and still going on."


def _print_verdict(diagnosis: Diagnosis) -> None:
    screen = console()
    verdict = text("Healthy.", "bold green") if diagnosis.healthy else text("Unhealthy.", "bold red")
    examined = (
        f" Examined {counted(diagnosis.schedules_examined, 'schedule')}, "
        f"{counted(diagnosis.runs_examined, 'run')} and {counted(diagnosis.queues_examined, 'queue')}, "
        f"for what is wrong now and what was mended since {local_time(diagnosis.since)}."
    )
    screen.print(Text.assemble(verdict, examined))
    for note in diagnosis.sampled:
        screen.print(text(f"Sampled {note}.", "dim"))
