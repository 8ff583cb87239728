"""One schedule's simulated outcomes, with a column for each overlap policy."""

import math
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from ...messages.amounts import counted, format_duration
from ...messages.definition import Overlap
from ...messages.states import STATES
from ...messages.zones import load_zone
from ...rules.simulation import Outcomes
from ..output import console, print_table, text

_DEADLINES = {"START_TIME_BREACH": "start", "END_TIME_BREACH": "end"}
_SECTIONS = ("ran", "skipped", "missed", "rest", "load", "start", "end")

# Rows sort by section, and within one by a rank and then by their label.
_Row = tuple[str, int, str]


class Comparison(Struct, frozen=True, kw_only=True):
    start: datetime
    end: datetime
    timezone: str
    overlap: Overlap  # the file's own
    policies: dict[Overlap, Outcomes]
    notes: list[str]


def print_comparison(name: str, comparison: Comparison) -> None:
    zone = load_zone(comparison.timezone)
    start, end = (f"{time.astimezone(zone):%Y-%m-%d %H:%M %Z}" for time in (comparison.start, comparison.end))
    due = max((outcomes.due for outcomes in comparison.policies.values()), default=None)
    summary = "" if due is None else f": {counted(due, 'due time')} from {start} to {end}"
    console().print(text(name, "bold") + text(summary))
    if due:
        _print_columns(comparison)
    for note in comparison.notes:
        console().print(text(note))


def _print_columns(comparison: Comparison) -> None:
    columns = [dict(_cells(outcomes)) for outcomes in comparison.policies.values()]
    rows = sorted({row for cells in columns for row in cells}, key=lambda r: (_SECTIONS.index(r[0]), r[1:]))
    headings = [policy + "*" * (policy == comparison.overlap) for policy in comparison.policies]
    if console().width < 100:
        # "_other" is the least telling part, and the six would not fit a narrow terminal with it.
        headings = [heading.replace("_other", "") for heading in headings]
    print_table(
        ["", *headings],
        ([row[2], *(cells.get(row, "-") for cells in columns)] for row in rows),
        right=headings,
    )


def _cells(outcomes: Outcomes) -> Iterator[tuple[_Row, object]]:
    for state, count in outcomes.ran.items():
        yield ("ran", STATES.index(state), state), count
    for state, reasons in (("skipped", outcomes.skipped), ("missed", outcomes.missed)):
        for reason, count in reasons.items():
            yield (state, 0, f"{state}: {reason}"), count
    rare = {
        ("rest", 0, "  by late callback"): outcomes.dropped_by_late_callback,
        ("rest", 1, "paused or exhausted"): outcomes.inactive,
        ("rest", 2, "unfinished"): outcomes.unfinished,
        ("load", 0, "retries"): outcomes.retries,
        ("load", 1, "most at once"): outcomes.most_at_once,
    }
    yield from ((row, count) for row, count in rare.items() if count)
    if outcomes.median_wait_seconds is not None and outcomes.longest_wait_seconds is not None:
        yield ("load", 2, "median wait"), format_duration(outcomes.median_wait_seconds)
        yield ("load", 3, "longest wait"), format_duration(outcomes.longest_wait_seconds)
    for kind, compliance in outcomes.deadlines.items():
        section = _DEADLINES[kind]
        # Rounded down, so that 100% means all.
        per_mille = math.floor(1000 * compliance.met / (compliance.met + sum(compliance.breached.values())))
        yield (section, 0, f"{section} deadlines met"), f"{per_mille / 10:.1f}%"
        for cause, count in compliance.breached.items():
            yield (section, 1, f"  {cause}"), count
        if compliance.retracted:
            yield (section, 2, "  alarms retracted"), compliance.retracted
