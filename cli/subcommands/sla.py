"""`dueline sla`: reports how well deadlines were kept."""

import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated

import msgspec
import typer

from ...definitions.deadline_previews import deadline_name
from ...messages.amounts import format_duration
from ...messages.csv_text import REPORT_COLUMNS, report_records
from ...messages.errors import Refusal
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import ALL_NAMESPACES, schedule_key
from ...messages.plain_words import cause_words
from ...sdk import ComplianceReport, Violation
from ..connection import Target, online
from ..options import JsonOption, LabelOption, labels_of, option, switch
from ..output import print_csv, print_json, print_table, text
from ..periods import DuringOption, SinceOption, UntilOption, period_of

_TABLE_ROWS = 50

ScheduleOption = Annotated[str | None, option("--schedule", "NAME", "Only this schedule.")]
CsvOption = Annotated[bool, switch("--csv", "Print CSV.")]

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Report on deadlines.")


@app.command()
@online
def report(
    target: Target,
    since: SinceOption = None,
    until: UntilOption = None,
    during: DuringOption = None,
    by: Annotated[str, option("--by", "GROUP", "schedule, namespace, day or label:NAME.")] = "schedule",
    schedule: ScheduleOption = None,
    label: LabelOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Show what share of deadlines were met, in whole days. Last month's: --during "last month"."""
    _check_format(as_json, as_csv)
    first, last = _bounds(since, until, during)
    with target.client() as client:
        result = client.sla_report(by=by, schedule=schedule, labels=labels_of(label), since=first, until=last)
    if as_json:
        print_json(result)
    elif as_csv:
        print_csv(REPORT_COLUMNS, report_records(result))
    elif result.groups:
        numbers = ("Due", "Met", "Breached", "Compliance", "Worst margin")
        heading = result.by.partition(":")[2] or result.by.capitalize()
        print_table((heading, "Deadline", *numbers, "Causes"), _report_rows(result), right=numbers)
    else:
        print("No deadlines fell due for these schedules in this period.")


@app.command()
@online
def violations(
    target: Target,
    since: SinceOption = None,
    until: UntilOption = None,
    during: DuringOption = None,
    schedule: ScheduleOption = None,
    label: LabelOption = None,
    state: Annotated[
        str | None,
        option("--state", "standing|retracted", None, envvar="DUELINE_VIOLATION_STATE", show_default="both"),
    ] = None,
    limit: Annotated[
        int | None,
        option(
            "--limit",
            "N",
            "Most rows; 0 is all.",
            min=0,
            max=10**9,
            show_default=f"{_TABLE_ROWS} in a table, else all",
        ),
    ] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List missed deadlines, newest first. A time without an offset is in each schedule's own zone."""
    _check_format(as_json, as_csv)
    first, last = _bounds(since, until, during)
    most = limit or (sys.maxsize - 1 if as_json or as_csv or limit == 0 else _TABLE_ROWS)
    with target.client() as client:
        matches = client.iter_violations(
            schedule=schedule,
            labels=labels_of(label),
            state=state,
            since=first,
            until=last,
            limit=min(most + 1, MAX_PAGE_ITEMS),
        )
        found, has_more = list(islice(matches, most)), next(matches, None) is not None
    if as_json:
        print_json(found)
    elif as_csv:
        print_csv(Violation.__struct_fields__, map(msgspec.structs.astuple, found))
    elif found:
        rows = (_violation_row(violation, target.namespace == ALL_NAMESPACES) for violation in found)
        print_table(("Schedule", "Due", "Deadline", "Expected by", "Outcome", "Cause"), rows)
    else:
        print("No violations.")
    if has_more:
        print(f"These are the newest {most:,}; --limit shows more.", file=sys.stderr)


def _check_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise Refusal("--csv: cannot go with --json")


def _bounds(since: str | None, until: str | None, during: str | None) -> list[str | None]:
    """Returns the period's ends as text, so that one without an offset is read in each schedule's zone."""
    period = period_of(since, until, during, datetime.now().astimezone())
    return [bound.isoformat() if bound else None for bound in period]


def _report_rows(result: ComplianceReport) -> Iterator[tuple[object, ...]]:
    for group in result.groups:
        for kind in group.deadlines:
            yield (
                text("(no label)", "dim") if group.group is None else group.group,
                deadline_name(kind.step, kind.violation_type),
                *(kind.due, kind.met, kind.breached),
                text(f"{kind.compliance:.2f}%", "red" if kind.breached else "green"),
                kind.worst_margin and _margin(kind.worst_margin.seconds),
                ", ".join(f"{cause_words(cause)} ({count:,})" for cause, count in kind.causes.items()),
            )


def _margin(seconds: float) -> str:
    return ("-" if seconds < 0 else "") + format_duration(abs(seconds))


def _violation_row(violation: Violation, with_namespace: bool) -> tuple[object, ...]:
    if violation.retracted_time:
        outcome = "retracted: it was met"
    elif violation.count > 1:
        outcome = f"{violation.count:,} due times in a row"
    elif violation.happened_time:
        outcome = (
            f"{format_duration((violation.happened_time - violation.expected_time).total_seconds())} late"
        )
    else:
        outcome = "has not happened"
    return (
        schedule_key(violation.namespace, violation.schedule) if with_namespace else violation.schedule,
        violation.nominal_time,
        deadline_name(violation.step, violation.violation_type),
        violation.expected_time,
        outcome,
        cause_words(violation.cause) + (f": {violation.blocked_by}" if violation.blocked_by else ""),
    )
