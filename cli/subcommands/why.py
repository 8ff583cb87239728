"""`dueline why`: explains what became of one due time."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import typer
from rich.text import Text

from ...messages.amounts import format_duration
from ...messages.diagnoses import ChainLink, Explanation, Span
from ...messages.names import parse_run_id
from ...messages.plain_words import state_words
from ...queries.diagnosis.wording import local
from ...rules.shell_commands import about_run
from ..completion import NameOrRunArgument
from ..connection import Target, online
from ..options import JsonOption
from ..output import console, print_json, print_table, text
from ..steps import MAX_STEPS_SHOWN, step_rows

_BAR_COLUMNS = 24
_TIME_FORMS = (
    'In the schedule\'s zone unless it has an offset: "02:00", "yesterday 2pm", "2030-01-31", "3h ago". '
    "Without it, the latest due time."
)
_STATUS_STYLES = {"met": "green", "breached": "red"}
_DEADLINES = {"START_TIME_BREACH": "start", "END_TIME_BREACH": "end"}


@online
def why(
    target: Target,
    name: NameOrRunArgument,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TIME]", help=_TIME_FORMS)] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what became of one due time, where its time went, and what to change."""
    time = " ".join(words) if words else None
    # With a time it is a name, however much it looks like an id.
    is_run_id = time is None and parse_run_id(name) is not None
    with target.client() as client:
        found = client.why(run_id=name) if is_run_id else client.why(name, time)
    if as_json:
        print_json(found)
    else:
        _print(found)


def _print(found: Explanation) -> None:
    def when(moment: datetime | None) -> str | None:
        return local(moment.timestamp(), found.timezone, beside=found.time.timestamp()) if moment else None

    screen = console()
    screen.print(text(found.explanation))
    if found.timeline:
        print()
        rows = (
            (span.phase.replace("_", " "), when(span.start_time), _took(span), bar)
            for span, bar in zip(found.timeline, _bars(found.timeline), strict=True)
        )
        print_table(("Phase", "From", "Took", ""), rows, right=("Took",))
    if steps := list(step_rows(found.steps, MAX_STEPS_SHOWN)):
        print()
        lines = (
            (name, state, when(start) if isinstance(start, datetime) else start, *rest)
            for name, state, start, *rest in steps
        )
        print_table(("Step", "State", "Started", "Took", "Detail"), lines, right=("Took",))
    if found.chain:
        print()
        links = (
            (
                _name(link, found.namespace),
                when(link.nominal_time),
                _state(link),
                None if link.usual_seconds is None else format_duration(link.usual_seconds),
                when(link.latest_start_time),
            )
            for link in found.chain
        )
        print_table(("Each waits for the next", "Due", "State", "Usually", "Latest start"), links)
    if found.deadlines:
        print()
        deadlines = (
            (
                _DEADLINES.get(each.violation_type, each.violation_type)
                + (f" of {each.step}" if each.step else ""),
                when(each.expected_time),
                when(each.happened_time),
                text(each.status, _STATUS_STYLES.get(each.status, "")),
            )
            for each in found.deadlines
        )
        print_table(("Deadline", "Expected", "Happened", "Status"), deadlines)
    if found.advice:
        print()
        screen.print(text("What to change", "bold"))
        for advice in found.advice:
            # Unfolded, so that a command in it can be copied whole.
            screen.print(text(f"- {advice}"), soft_wrap=True)
    if found.run_id:
        print()
        screen.print(text(f"Run {found.run_id}", "dim"), soft_wrap=True)
        if found.has_log:
            screen.print(text(f"Its output: {about_run('logs', found.run_id)}"), soft_wrap=True)


def _name(link: ChainLink, namespace: str) -> str:
    schedule = link.schedule if link.namespace == namespace else f"{link.namespace}/{link.schedule}"
    return f"{schedule}, step {link.step}" if link.step else schedule


def _state(link: ChainLink) -> str:
    if link.state:
        return state_words(link.state, link.reason)
    return "not begun" if link.step else "no run"


def _took(span: Span) -> str:
    return format_duration(span.seconds) + (" so far" if span.end_time is None else "")


def _bars(spans: list[Span]) -> Iterator[Text]:
    """Yields a bar for each phase, end to end. A few milliseconds are never drawn as a long wait."""
    scale = _BAR_COLUMNS / max(1.0, sum(span.seconds for span in spans))
    mark, passed = "#" if console().options.ascii_only else "█", 0.0
    for span in spans:
        first, passed = round(passed * scale), passed + span.seconds
        bar = " " * first + mark * (round(passed * scale) - first)
        yield Text(bar.rstrip(), "green" if span.phase == "run" else "yellow")
