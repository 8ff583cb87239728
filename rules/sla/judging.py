"""One step of the SLA monitor for one schedule: its record and the evidence in, a judgement out."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ...messages.definition import Definition
from ..times import timetable
from . import risks
from .deadline_ranges import fallen_spans, next_limit
from .evidence import automatic_run
from .model import DeadlineRecord, Evidence, Judgement, Span
from .verdicts import MAX_SINGLE_VERDICTS, judge_range, review


def spans_to_read(
    record: DeadlineRecord,
    definitions: Mapping[int, Definition],
    dirty_times: Iterable[int],
    watermark: float,
) -> set[Span]:
    """The nominal times whose runs `judge` will look at."""
    spans = {Span(time - 1, time) for time in dirty_times}
    spans.update(fallen_spans(record, definitions, watermark))
    spans.update(risks.spans_to_look_at(record, definitions, watermark))
    return spans


def count_backlog(spans: Iterable[Span], definitions: Mapping[int, Definition]) -> int:
    """Returns about how many verdicts it takes to judge those spans that have several due times."""
    return sum(
        min(MAX_SINGLE_VERDICTS, max(timetable(d.times).count_between(*span) for d in definitions.values()))
        for span in spans
        if span.last - span.after > 1
    )


def judge(record: DeadlineRecord, evidence: Evidence, watermark: float, now: float) -> Judgement:
    """Judges the deadlines that had passed by `watermark`, and what has changed about the touched times."""
    out = Judgement(record)
    for violation in evidence.violations:
        review(out, violation, evidence.runs.get(violation.nominal_time, []), now)
    dirty_times = [
        run for time in evidence.dirty_times if (run := automatic_run(evidence.runs.get(time, [])))
    ]
    for run in dirty_times:
        risks.warn_if_over(out, run, evidence, now)
        risks.warn_if_retry_is_late(out, run, evidence, now)

    ranges = []
    for deadline_range in record.ranges:
        deadline_range = risks.look_ahead(out, deadline_range, evidence, watermark, now)
        ranges.append(judge_range(out, deadline_range, evidence, watermark, now))
    # Durations come last: what was read was chosen by the ones known before.
    record = out.record
    for run in dirty_times:
        record = risks.sample_duration(record, run)

    kept, wake_times = [], []
    for deadline_range in ranges:
        definition = evidence.definitions[deadline_range.definition_revision]
        if (limit := next_limit(deadline_range, definition)) is not None:
            kept.append(deadline_range)
            wake_times.append(min(limit, risks.next_look_time(record, deadline_range, definition) or limit))
    record = replace(record, ranges=tuple(kept), wake_time=min(wake_times, default=None))
    out.record = replace(record, warned=risks.forget_old_warnings(record)) if record.warned else record
    return out
