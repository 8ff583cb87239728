"""The times of day that a pattern matches, in English."""

from ...rules.times import bits
from ...rules.times.patterns import ClockPattern
from .lists import MOST_LISTED, every, joined, ranges, stretches


def clock_in_english(clock: ClockPattern) -> str:
    seconds, minutes, hours = (sorted(bits.members(field)) for field in clock)
    if len(seconds) * len(minutes) * len(hours) <= MOST_LISTED:
        return "at " + joined([clock_time(h, m, s) for h in hours for m in minutes for s in seconds])
    if seconds == [0] and len(minutes) == 1:
        hourly = "on the hour" if minutes == [0] else f"at minute {minutes[0]}"
        if step := _step(hours, 24):
            return f"{every(step, 'hour')} {hourly}"
        if len(stretches(hours)) == 1:
            return f"every hour from {hours[0]:02}:{minutes[0]:02} to {hours[-1]:02}:{minutes[0]:02}"
    text = _within("second", seconds)
    if seconds == [0]:
        text = _within("minute", minutes)
    elif len(minutes) < 60:
        text += f" of {_numbered('minute', minutes)}"
    elif not _step(seconds, 60):
        text += " of every minute"
    if len(hours) < 24:
        return f"{text} during " + joined([f"{run[0]:02}:00 to {run[-1]:02}:59" for run in stretches(hours)])
    names_minutes = not _step(minutes, 60) if seconds == [0] else len(minutes) < 60
    return f"{text} of every hour" if names_minutes else text


def clock_time(hour: int, minute: int, second: int) -> str:
    return f"{hour:02}:{minute:02}" + (f":{second:02}" if second else "")


def _within(unit: str, values: list[int]) -> str:
    step = _step(values, 60)
    return every(step, unit) if step else f"on {_numbered(unit, values)}"


def _step(values: list[int], size: int) -> int | None:
    """Only a step that divides its unit is even: */7 minutes has a gap of four."""
    step = size // len(values)
    return step if len(values) > 1 and size % step == 0 and values == list(range(0, size, step)) else None


def _numbered(unit: str, values: list[int]) -> str:
    return f"{unit}{'s' * (len(values) > 1)} {joined(ranges(values))}"
