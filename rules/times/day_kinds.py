"""Sorts all days into kinds, such that the same patterns and skips apply to every day of a kind.

A long search then looks at a few sets of bits, and never tries and rejects candidates one by one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ...messages.errors import Refusal
from . import bits
from .counted_days import matching_days
from .days_off import holiday_days
from .patterns import ALL_DAYS, ALL_SECONDS, ALL_YEARS, DAY_SECONDS, ClockPattern, Interval, seconds_of
from .recurrence import Recurrence

MAX_DAY_KINDS = 512
_MAX_STEPS = 20_000  # of one effect on one kind
_KIND_BYTES = 500  # beside its sets

# What a pattern does to a day: its role, which is "skipped", "fixed" or "rhythm", and at which seconds.
Effect = tuple[str, ClockPattern]


class OpenTicks(NamedTuple):
    """Tells without building a day's set of seconds whether any tick of an interval escapes the skips."""

    interval: Interval
    by_phase: bytes  # the open seconds, modulo the period
    grain: int  # from day to day, ticks shift by multiples of this
    by_grain: int  # the open seconds, modulo the grain

    def on_day(self, midnight: int) -> bool:
        phase = (self.interval.offset - midnight) % self.interval.period
        return phase >> 3 < len(self.by_phase) and bool(self.by_phase[phase >> 3] >> (phase & 7) & 1)

    def on_any_day(self, utc_offset: int) -> bool:
        return bool(self.by_grain >> (self.interval.offset + utc_offset) % self.grain & 1)


class DayKind(NamedTuple):
    """Each set of seconds counts from midnight on the local clock, and leaves out what is skipped."""

    open_seconds: int
    fixed_seconds: int
    rhythm_seconds: int
    ticks: tuple[OpenTicks, ...]

    @property
    def size_bytes(self) -> int:
        sets = [self.fixed_seconds, self.rhythm_seconds, *(ticks.by_grain for ticks in self.ticks)]
        if self.open_seconds is not ALL_SECONDS:
            sets.append(self.open_seconds)
        return _KIND_BYTES + sum(map(bits.size_bytes, sets)) + sum(len(each.by_phase) for each in self.ticks)


class _Draft(NamedTuple):
    days: int
    skipped: int = 0
    fixed: int = 0
    rhythm: int = 0


def sort_days(recurrence: Recurrence) -> tuple[tuple[int, DayKind], ...]:
    """Returns each kind after its days. Holidays, and days that are skipped whole, belong to none."""
    return tuple((draft.days, _finish(draft, recurrence.intervals)) for draft in _drafts(recurrence))


def check_day_kinds(recurrence: Recurrence) -> None:
    """Refuses a recurrence that has too many kinds of day."""
    # Each pattern can at most double them.
    if 2 ** (len(recurrence.patterns) + len(recurrence.skips)) > MAX_DAY_KINDS:
        _drafts(recurrence)


def kind_with(effects: Iterable[Effect], intervals: tuple[Interval, ...]) -> DayKind:
    """Returns the kind of a day to which just these effects apply."""
    seconds: dict[str, int] = {}
    for role, clock in effects:
        seconds[role] = seconds[role] | seconds_of(clock) if role in seconds else seconds_of(clock)
    return _finish(_Draft(0, **seconds), intervals)


def days_by_effect(recurrence: Recurrence, years: range) -> dict[Effect, int]:
    """Returns the days of those years to which each effect applies.

    Patterns that do the same to a day act as one, so a list of dates does not make a kind of each.
    """
    days: defaultdict[Effect, int] = defaultdict(int)
    for skip in recurrence.skips:
        days["skipped", skip.clock] |= matching_days(skip, recurrence.holidays, years)
    for pattern in recurrence.patterns:
        role = "fixed" if pattern.fixed else "rhythm"
        days[role, pattern.clock] |= matching_days(pattern, recurrence.holidays, years)
    return days


def _drafts(recurrence: Recurrence) -> list[_Draft]:
    holidays = recurrence.holidays
    drafts = [_Draft(ALL_DAYS & ~holiday_days(holidays) if holidays else ALL_DAYS)]
    steps = 0
    # What applies to all days splits nothing, so it is cheapest while there is still one kind.
    effects = sorted(days_by_effect(recurrence, ALL_YEARS).items(), key=lambda effect: effect[1] != ALL_DAYS)
    for (role, clock), days in effects:
        seconds = seconds_of(clock)
        split = []
        for draft in drafts:
            inside = draft.days & days
            if not inside:
                split.append(draft)
                continue
            if inside != draft.days:
                split.append(draft._replace(days=draft.days ^ inside))
            else:
                inside = draft.days  # the same set, but shared rather than a copy
            changed = draft._replace(days=inside, **{role: getattr(draft, role) | seconds})
            if changed.skipped != ALL_SECONDS:
                split.append(changed)
        steps += len(drafts)
        if len(split) > MAX_DAY_KINDS or steps > _MAX_STEPS:
            raise Refusal(
                f"{'skip' if role == 'skipped' else 'cron'}: the times and skips combine into too many "
                "kinds of day to search quickly; divide them among several schedules"
            )
        drafts = split
    return drafts


def _finish(draft: _Draft, intervals: tuple[Interval, ...]) -> DayKind:
    open_seconds, fixed, rhythm = ALL_SECONDS, draft.fixed, draft.rhythm
    if draft.skipped:
        open_seconds ^= draft.skipped
        fixed &= open_seconds
        rhythm &= open_seconds
    ticks = tuple(_open_ticks(interval, open_seconds) for interval in intervals)
    return DayKind(open_seconds, fixed, rhythm, ticks)


def _open_ticks(interval: Interval, open_seconds: int) -> OpenTicks:
    by_phase = bits.remainders(open_seconds, interval.period)
    grain = math.gcd(interval.period, DAY_SECONDS)
    as_bytes = by_phase.to_bytes(by_phase.bit_length() // 8 + 1, "little")
    return OpenTicks(interval, as_bytes, grain, bits.remainders(by_phase, grain))
