"""Writes CSV in which users' text stays text, and lays out the reports on deadlines as its rows."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from .names import schedule_key
from .scalars import printable
from .violations import ComplianceReport

REPORT_COLUMNS = (
    *("group", "step", "violation_type", "due", "met", "breached", "compliance", "causes"),
    *("worst_margin_seconds", "worst_margin_schedule", "worst_margin_nominal_time"),
)

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Returns CSV. Text that a spreadsheet would run gets a leading quote, but a negative number does not."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def report_records(report: ComplianceReport) -> Iterator[tuple[object, ...]]:
    for group in report.groups:
        for kind in group.deadlines:
            worst = kind.worst_margin
            yield (
                *(group.group, kind.step, kind.violation_type),
                *(kind.due, kind.met, kind.breached, kind.compliance),
                " ".join(f"{cause}={count}" for cause, count in kind.causes.items()),
                worst and worst.seconds,
                worst and schedule_key(worst.namespace, worst.schedule),
                worst and worst.nominal_time,
            )


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    cell = printable(str(msgspec.to_builtins(value)))
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_PREFIXES) else cell
