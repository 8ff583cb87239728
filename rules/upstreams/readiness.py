"""Finds out whether the due times that starts need have succeeded, reading on from where each had got."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ...messages.names import key_of_id, parse_run_id
from ..runs.due_time_status import deciding_run, status_of
from ..runs.model import Run, ScheduleRecord
from .history import BEGINNING, History
from .model import Finding, Progress, Question
from .periods import Needed, needed_times

_TIMES_A_READ = 2_000
# What is left over is asked again in the next turn.
TIMES_A_TURN = 10_000
_MAX_LEVELS_TO_A_ROOT = 100


class Known(NamedTuple):
    record: ScheduleRecord
    history: History


class Span(NamedTuple):
    key: str
    first: int
    last: int


class Outcome(NamedTuple):
    """What has become of a due time that has rows."""

    is_settled: bool
    # If it is settled, since when. If not, as in `Finding.gap_sent_time`.
    time: float
    blocked_by: str | None = None  # the upstream's run that it waits for, or was missed for


class Source(Protocol):
    """Where the state of other schedules comes from: the store, or a simulation."""

    def known(self, keys: Collection[str]) -> Mapping[str, Known]:
        """Returns those of the schedules that exist or have existed."""

    def outcomes(self, spans: Collection[Span]) -> Mapping[tuple[str, int], Outcome]:
        """Returns the outcomes within the spans, by schedule and due time."""


def outcome_of(rows: Sequence[Run]) -> Outcome:
    """Returns the outcome of one due time, given its rows other than triggers."""
    if (run := deciding_run(rows)) and status_of([run]) in ("succeeded", "skipped"):
        return Outcome(True, max(run.close_time or 0.0, run.skip_time or 0.0))
    blocked_by = run.blocked_by if run and _is_blocked_by_upstream(run) else None
    if any(run.is_open and run.attempt < 1 for run in rows):
        return Outcome(False, math.inf, blocked_by)
    sent_time = max((run.first_dispatch_time or run.dispatch_time or 0.0 for run in rows), default=0.0)
    return Outcome(False, sent_time, blocked_by)


def _is_blocked_by_upstream(run: Run) -> bool:
    """Says whether a run waits for an upstream, or was missed for one.

    One that a pause, a limit or the holder of its own slot ended while it waited is a root itself.
    """
    return (
        any(each.kind == "upstream" for each in run.waiting_for)
        and (run.is_open or run.state == "missed")
        and key_of_id(run.blocked_by or "") != key_of_id(run.run_id)
    )


def needed_by(question: Question, known: Mapping[str, Known]) -> Needed:
    upstream, dependant = known.get(question.progress.key), known.get(question.edited_key or "")
    previous = dependant.history.previous_before(question.time) if dependant else question.previous
    history = upstream.history if upstream else None
    return needed_times(history, question.link, question.time, previous, is_backfill=question.is_backfill)


def answer(
    questions: Iterable[Question], source: Source, most_times: float = TIMES_A_TURN
) -> dict[Question, Finding]:
    """Answers the questions, as far as reading about `most_times` due times allows."""
    distinct = dict.fromkeys(questions)
    known = source.known({key for each in distinct for key in (each.progress.key, each.edited_key) if key})
    readings = {question: _Reading(question, known) for question in distinct}
    while most_times > 0 and (unfinished := [each for each in readings.values() if not each.is_finished]):
        pages: dict[_Reading, list[int]] = {}
        spans: set[Span] = set()
        for reading in unfinished:
            times = pages[reading] = reading.next_times()
            if times and (span := Span(reading.progress.key, times[0], times[-1])) not in spans:
                spans.add(span)
                if (most_times := most_times - len(times)) <= 0:
                    break
        outcomes = source.outcomes(spans)
        for reading, times in pages.items():
            reading.take(times, outcomes)
    blockers = {question: each.blocked_by for question, each in readings.items() if question.wants_root}
    roots = _roots(set(filter(None, blockers.values())), source)
    return {
        question: reading.finding(roots.get(blockers.get(question) or ""))
        for question, reading in readings.items()
    }


def _roots(run_ids: set[str], source: Source) -> dict[str, str]:
    """Follows each run's `blocked_by` to a run that no upstream holds, with one read for each level."""
    roots = {run_id: run_id for run_id in run_ids}
    unfinished = run_ids
    for _ in range(_MAX_LEVELS_TO_A_ROOT):
        due = {each: parts[:2] for each in unfinished if (parts := parse_run_id(roots[each]))}
        if not due:
            break
        outcomes = source.outcomes({Span(key, time, time) for key, time in due.values()})
        further = {each: outcomes[time].blocked_by for each, time in due.items() if time in outcomes}
        unfinished = {each for each, blocker in further.items() if blocker}
        roots |= {each: blocker for each, blocker in further.items() if blocker}
    return roots


class _Reading:
    """Works through the due times that one question needs."""

    def __init__(self, question: Question, known: Mapping[str, Known]) -> None:
        before = question.progress
        upstream = known.get(before.key)
        self._record = record = upstream.record if upstream else None
        version = (record.revision, record.manual_count) if record else (0, 0)
        self._room = question.most_missing
        self._missing: list[int | None] = []
        self._cleared_time = self._gap_sent_time = 0.0
        self.blocked_by: str | None = None  # of the gap's run
        # A list of what is missing goes on regardless, or it would name some times twice.
        is_valid = before.version == version or self._room > 0
        # A gap is likely to be there still, so it is read by itself first.
        self._page_size = 1 if is_valid and before.is_blocked else _TIMES_A_READ
        kept = (before.read_until, before.is_done) if is_valid else (None, False)
        self.progress = Progress(before.key, version, *kept)
        self._needed = Needed() if self.progress.is_done else needed_by(question, known)
        if not (self.progress.is_done or self._needed):
            self._meet_gap(None, None)
            self.progress = replace(self.progress, is_done=not self.progress.is_blocked)

    @property
    def is_finished(self) -> bool:
        return self.progress.is_done or self.progress.is_blocked

    def next_times(self) -> list[int]:
        read_until = self.progress.read_until
        times = self._needed.times(BEGINNING if read_until is None else read_until)
        return list(islice(times, self._page_size))

    def take(self, times: list[int], outcomes: Mapping[tuple[str, int], Outcome]) -> None:
        key, read_until = self.progress.key, self.progress.read_until
        for time in times:
            outcome = outcomes.get((key, time))
            if outcome is not None and outcome.is_settled:
                self._cleared_time = max(self._cleared_time, outcome.time)
            else:
                self._meet_gap(time, outcome)
                if self.is_finished:
                    break
            read_until = time
        is_at_end = len(times) < self._page_size or read_until == self._needed.last
        is_done = self.progress.is_done or (is_at_end and not self.progress.is_blocked)
        self.progress = replace(self.progress, read_until=read_until, is_done=is_done)
        self._page_size = _TIMES_A_READ

    def finding(self, root: str | None) -> Finding:
        return Finding(self.progress, self._cleared_time, tuple(self._missing), self._gap_sent_time, root)

    def _meet_gap(self, time: int | None, outcome: Outcome | None) -> None:
        if self._room:
            self._missing.append(time)
            self.progress = replace(self.progress, is_done=len(self._missing) == self._room)
            return
        self.progress = replace(self.progress, is_blocked=True, gap=time)
        if time is not None and self._is_to_come(time):
            self._gap_sent_time = math.inf
        elif outcome is not None:
            self._gap_sent_time, self.blocked_by = outcome.time, outcome.blocked_by

    def _is_to_come(self, time: int) -> bool:
        """Says whether the upstream's generator, or one of its backfills, has yet to reach a due time."""
        record = self._record
        return record is not None and (
            (record.status == "active" and time > record.cursor)
            or any(backfill.cursor < time <= backfill.until for backfill in record.backfills)
        )
