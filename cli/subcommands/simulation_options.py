"""Turns the flags of `dueline simulate` into a scenario."""

import math
import re
from collections.abc import Callable
from datetime import tzinfo
from typing import NamedTuple, TypeVar

from ...definitions.written_times import parse_written_time
from ...messages.durations import parse_duration, parse_period
from ...messages.errors import Refusal, located, quoted
from ...messages.scalars import tidy
from ...rules.simulation import Lengths, Outage, Scenario

Value = TypeVar("Value")

_RATE = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?(%?)")


class Assumptions(NamedTuple):
    """As they were typed. A time without an offset differs with each schedule's zone."""

    start: str | float
    span: str
    duration: str
    callback_delay: str
    failure_rate: str
    outages: list[str]
    seed: int

    def scenario_in(self, zone: tzinfo) -> Scenario:
        start = math.ceil(read_flag("--start", lambda: parse_written_time(self.start, zone)))
        end = start + read_flag("--for", lambda: parse_period(self.span))
        return Scenario(
            start=start,
            end=end,
            duration=read_flag("--duration", lambda: _read_lengths(self.duration)),
            callback_delay=read_flag("--callback-delay", lambda: _read_lengths(self.callback_delay)),
            failure_rate=read_flag("--failure-rate", lambda: _read_rate(self.failure_rate)),
            outages=read_flag(
                "--outage", lambda: tuple(_read_outage(text, start, end, zone) for text in self.outages)
            ),
            seed=self.seed,
        )


def read_flag(flag: str, read: Callable[[], Value]) -> Value:
    try:
        return read()
    except Refusal as refusal:
        raise Refusal(*located(flag, refusal)) from None


def _read_lengths(text: str) -> Lengths:
    ends = re.split(r"\.{2,3}|-| to ", tidy(text))
    if len(ends) > 2 or not all(ends):
        raise Refusal(f'expected a duration or a range such as "45m..90m", got {quoted(text)}')
    if re.fullmatch(r"[0-9. ]*[1-9][0-9. ]*", ends[0]) and re.search("[A-Za-z]", ends[-1]):
        raise Refusal(f'{quoted(text)} gives only one end a unit; write both, as in "45m..90m"')
    lengths = Lengths(parse_duration(ends[0]), parse_duration(ends[-1]))
    if lengths.shortest > lengths.longest:
        raise Refusal(f"the range {quoted(text)} runs backwards")
    return lengths


def _read_rate(text: str) -> float:
    match = _RATE.fullmatch(tidy(text))
    rate = float(match[1]) / (100 if match[2] else 1) if match else math.inf
    if rate > 1:
        raise Refusal(f'expected a share from 0 to 1, or a percentage such as "5%", got {quoted(text)}')
    return rate


def _read_outage(text: str, start: int, end: int, zone: tzinfo) -> Outage:
    length, at, when = text.partition("@")
    seconds = parse_duration(length)
    if not at:
        began = (start + end) / 2
    elif re.search(r"[0-9]{4}", when) and not when.strip().startswith("+"):
        began = parse_written_time(when, zone)
    else:
        began = start + parse_duration(when.strip().removeprefix("+"))
    if began >= end or began + seconds < start:
        raise Refusal(f"{quoted(text)} lies outside the span that --start and --for give")
    return Outage(began, began + seconds)
