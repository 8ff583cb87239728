"""Holds every window's definitions as they were, and says which are in force when."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from ...messages.windows import WindowDefinition
from ..times import timetable

_MAX_COVERS_KEPT = 10_000
# Spans that follow each other without a gap are shown as one, up to this many.
_MAX_JOINED_SPANS = 100


class WindowRevision(Struct, frozen=True, array_like=True):
    """One put, or without a definition one delete. Versions count up over all windows. Only append to it."""

    version: int
    namespace: str
    name: str
    time: float
    definition: WindowDefinition | None


class Span(NamedTuple):
    """A stretch of time for which a window is in force. It includes its start, and not its end."""

    name: str
    start: float
    end: float
    definition: WindowDefinition


class Period(NamedTuple):
    """A stretch of time in which no window begins or ends, with those that are in force, by name."""

    start: float
    end: float
    spans: tuple[Span, ...]

    @property
    def skipping(self) -> Span | None:
        return next((span for span in self.spans if span.definition.during == "skip"), None)

    @property
    def defers(self) -> bool:
        return any(span.definition.during == "defer" for span in self.spans)


class Term(NamedTuple):
    """One definition of a window, from its put until the next put or the delete."""

    revision: WindowRevision
    definition: WindowDefinition
    until: float

    def span_by(self, time: float) -> Span | None:
        """Returns the latest span that had begun by `time`. It may be over."""
        last = min(time, self.until)
        start = timetable(self.definition.starts).previous_before(math.floor(last) + 1)
        return None if start is None or time < self.revision.time else self._span(start)

    def span_after(self, time: float) -> Span | None:
        """Returns the first span that begins after `time`."""
        since = self.revision.time
        if time < since and (under_way := self.span_by(since)):
            return under_way
        start = timetable(self.definition.starts).next_after(math.floor(max(time, since)))
        return None if start is None else self._span(start)

    def _span(self, start: int) -> Span | None:
        # A window does not reach back before its put, so that it never changes what has been decided.
        first, end = max(start, self.revision.time), min(start + self.definition.duration_seconds, self.until)
        return Span(self.revision.name, first, end, self.definition) if first < end else None


class Cover:
    """The windows that apply to one set of labels. Threads may share it."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = terms
        self._latest = Period(0.0, 0.0, ())

    def period(self, time: float) -> Period:
        """Returns the period that `time` lies in. The starts of a burst share the answer."""
        latest = self._latest
        if latest.start <= time < latest.end:
            return latest
        start, end, spans = -math.inf, math.inf, []
        for term in self.terms:
            span = term.span_by(time)
            if span and time < span.end:
                spans.append(span)
                start, end = max(start, span.start), min(end, span.end)
                continue
            if span:
                start = max(start, span.end)
            if time < term.until and (following := term.span_after(time)):
                end = min(end, following.start)
        self._latest = latest = Period(start, end, tuple(sorted(spans, key=lambda span: span.name)))
        return latest

    def periods(self, first: float, last: float, most: int) -> Iterator[Period]:
        """Yields up to `most` periods that have a window in force, from `first` through `last`."""
        while first <= last and most > 0:
            period = self.period(first)
            if period.spans:
                most -= 1
                yield period
            first = period.end

    def clear_time(self, time: float) -> float:
        """Returns the first moment from `time` on at which no window is in force."""
        for _ in range(_MAX_JOINED_SPANS):
            if not (spans := self.period(time).spans):
                break
            time = max(span.end for span in spans)
        return time


class Windows:
    """All of an installation's windows at one version. Threads may share it."""

    def __init__(self, revisions: Iterable[WindowRevision]) -> None:
        self.revisions = sorted(revisions, key=lambda revision: revision.version)
        self.version = self.revisions[-1].version
        # By namespace, the newest first.
        self.terms: dict[str, list[Term]] = {}
        self.current: dict[tuple[str, str], Term] = {}
        ends: dict[tuple[str, str], float] = {}
        for revision in reversed(self.revisions):
            key = revision.namespace, revision.name
            until = ends.get(key, math.inf)
            ends[key] = min(until, revision.time)
            if revision.definition is not None:
                term = Term(revision, revision.definition, until)
                self.terms.setdefault(revision.namespace, []).append(term)
                if until == math.inf:
                    self.current[key] = term
        self._label_names = {
            namespace: sorted({name for term in terms for name in term.definition.labels})
            for namespace, terms in self.terms.items()
        }
        self._covers: dict[tuple[str | None, ...], Cover | None] = {}

    @classmethod
    def of(cls, namespace: str, definitions: Mapping[str, WindowDefinition]) -> "Windows | None":
        """Returns windows that have always had these definitions, as those of a file do."""
        numbered = enumerate(definitions.items(), start=1)
        revisions = [WindowRevision(number, namespace, name, 0.0, each) for number, (name, each) in numbered]
        return cls(revisions) if revisions else None

    def cover(self, namespace: str, labels: Mapping[str, str]) -> Cover | None:
        """Returns the windows that apply to a schedule, or None if none does or recently did."""
        if namespace not in self.terms:
            return None
        key = (namespace, *map(labels.get, self._label_names[namespace]))
        covers = self._covers
        if key not in covers:
            if len(covers) >= _MAX_COVERS_KEPT:
                covers = self._covers = {}
            terms = [term for term in self.terms[namespace] if term.definition.covers(labels)]
            covers[key] = Cover(terms) if terms else None
        return covers[key]

    def named(self, namespace: str, name: str) -> Cover:
        """Returns one window by itself, whatever its labels."""
        return Cover([term for term in self.terms.get(namespace, ()) if term.revision.name == name])
