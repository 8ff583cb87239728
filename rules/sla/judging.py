"""One step of the SLA monitor for one schedule: its record and the evidence in, a judgement out."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ...messages.definition import Definition
from ..times import timetable
from . import risks
from .deadline_ranges import fallen_spans, next_limit
from .evidence import automatic_run
from .model import DeadlineRecord, Evidence, Judgement, Span
from .verdicts import MAX_SINGLE_VERDICTS, judge_stretch, review


def spans_to_read(
    record: DeadlineRecord, definitions: Mapping[int, Definition], touched: Iterable[int], heard_until: float
) -> set[Span]:
    """The nominal times whose runs `judge` will look at."""
    spans = {Span(time - 1, time) for time in touched}
    spans.update(fallen_spans(record, definitions, heard_until))
    spans.update(risks.spans_to_look_at(record, definitions, heard_until))
    return spans


def count_backlog(spans: Iterable[Span], definitions: Mapping[int, Definition]) -> int:
    """Returns about how many verdicts it takes to judge those spans that have several due times."""
    return sum(
        min(MAX_SINGLE_VERDICTS, max(timetable(d.times).count_between(*span) for d in definitions.values()))
        for span in spans
        if span.last - span.after > 1
    )


def judge(record: DeadlineRecord, evidence: Evidence, heard_until: float, now: float) -> Judgement:
    """Judges the deadlines that had passed by `heard_until`, and what has changed about the touched times."""
    out = Judgement(record)
    for breach in evidence.breaches:
        review(out, breach, evidence.runs.get(breach.nominal_time, []), now)
    touched = [run for time in evidence.touched if (run := automatic_run(evidence.runs.get(time, [])))]
    for run in touched:
        risks.warn_if_over(out, run, evidence, now)
        risks.warn_if_retry_is_late(out, run, evidence, now)

    stretches = []
    for stretch in record.stretches:
        stretch = risks.look_ahead(out, stretch, evidence, heard_until, now)
        stretches.append(judge_stretch(out, stretch, evidence, heard_until, now))
    # Durations come last: what was read was chosen by the ones known before.
    record = out.record
    for run in touched:
        record = risks.sample_duration(record, run)

    kept, wake_times = [], []
    for stretch in stretches:
        definition = evidence.definitions[stretch.definition_revision]
        if (limit := next_limit(stretch, definition)) is not None:
            kept.append(stretch)
            wake_times.append(min(limit, risks.next_look_time(record, stretch, definition) or limit))
    record = replace(record, stretches=tuple(kept), wake_time=min(wake_times, default=None))
    out.record = replace(record, warned=risks.forget_old_warnings(record)) if record.warned else record
    return out
