"""Tells of the maintenance windows that are in force, which explain why nothing starts."""

from collections.abc import Iterator

from ....messages.amounts import counted
from ....messages.diagnoses import Severity
from ....messages.instants import LATEST_INSTANT
from ....rules.runs.windows import is_held
from ..wording import excerpt, local
from .cases import Case, Period, Symptom

# One that keeps a schedule from starting for longer than this has probably been forgotten, or mistyped.
LONG_WINDOW_SECONDS = 7 * 86_400.0


def window_symptoms(case: Case) -> Iterator[Symptom]:
    cover = case.cover
    if cover is None or case.record.status != "active" or not case.definition.capabilities.is_sent:
        return
    period = cover.period(case.now)
    if not period.spans:
        return
    since, end = min(span.start for span in period.spans), min(cover.clear_time(case.now), LATEST_INSTANT)
    held = [run for run in case.open_runs if is_held(run)]
    detail = f"in {' and '.join(excerpt(span.name) for span in period.spans)}"
    detail += f" until {local(end, case.definition.times.timezone)}"
    if held:
        detail += f", with {counted(len(held), 'start')} waiting"
    is_long = case.now - since >= LONG_WINDOW_SECONDS
    run = held[0] if held else None
    severity: Severity = "warning" if is_long else "info"
    yield Symptom("in_window", severity, detail, Period(since), run, len(held), subject=period.spans[0].name)
