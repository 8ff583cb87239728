"""Parses the repeating part of a spec into patterns, intervals and skips."""

import zlib
from functools import lru_cache
from typing import NamedTuple

from msgspec import msgpack

from ...messages.definition import Holidays, TimeSpec
from ...messages.errors import Refusal, collecting, quoted
from .dialects import DIALECTS, parse_calendar, parse_cron
from .patterns import Interval, Pattern

MAX_INTERVALS = 8
_MAX_PROBLEMS = 50


class Recurrence(NamedTuple):
    patterns: tuple[Pattern, ...]
    intervals: tuple[Interval, ...]
    skips: tuple[Pattern, ...]
    holidays: Holidays
    makes_up_fixed_time: bool = True  # at the jump, when the clock skips it

    @property
    def excludes_times(self) -> bool:
        return bool(self.skips or self.holidays)


class KeptRecurrence:
    """Keeps a recurrence for occasional use. A large one is kept compressed, and parsed again on demand."""

    __slots__ = ("_kept", "intervals", "makes_up_fixed_time")

    def __init__(self, recurrence: Recurrence, large_spec: TimeSpec | None) -> None:
        self.intervals = recurrence.intervals
        self.makes_up_fixed_time = recurrence.makes_up_fixed_time
        self._kept = zlib.compress(msgpack.encode(large_spec), 1) if large_spec else recurrence

    @property
    def compressed_bytes(self) -> int:
        """Returns the compressed size, or 0 for a small recurrence."""
        return len(self._kept) if isinstance(self._kept, bytes) else 0

    def parsed(self) -> Recurrence:
        return _parse_compressed(self._kept) if isinstance(self._kept, bytes) else self._kept


@lru_cache(maxsize=4)  # a backfill asks again for each year
def _parse_compressed(spec: bytes) -> Recurrence:
    return parse_recurrence(msgpack.decode(zlib.decompress(spec), type=TimeSpec))


def parse_recurrence(spec: TimeSpec) -> Recurrence:
    problems: list[str] = []
    patterns: list[Pattern] = []
    skips: list[Pattern] = []
    intervals = {Interval(spec.every_seconds, spec.offset_seconds)} if spec.every_seconds else set()
    for expression in spec.cron:
        with collecting(problems, f"cron: {quoted(expression)}"):
            parsed = parse_cron(expression, spec.dialect)
            if isinstance(parsed, Interval):
                intervals.add(parsed)
            else:
                patterns.append(parsed)
    for key, tables, results in (("calendar", spec.calendar, patterns), ("skip", spec.skip, skips)):
        for table in tables:
            with collecting(problems, key):
                results.append(parse_calendar(table, spec.dialect))
    if len(intervals) > MAX_INTERVALS:
        problems.append(f"cron: {len(intervals)} intervals is over the limit of {MAX_INTERVALS}")
    if problems:
        raise Refusal(*list(dict.fromkeys(problems))[:_MAX_PROBLEMS])
    makes_up = DIALECTS[spec.dialect].makes_up_fixed_time
    return Recurrence(tuple(patterns), tuple(sorted(intervals)), tuple(skips), spec.holidays, makes_up)
