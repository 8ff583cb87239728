"""Writes counts and durations as text. `durations.py` reads durations."""

from collections.abc import Sequence

_UNIT_SECONDS = (86_400, 3_600, 60, 1)


def counted(count: int, noun: str) -> str:
    """Returns the count with its noun, as in "1 run" or "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Returns a duration rounded for people, as in "40 ms", "2.5 s" or "1 h 5 min". A negative one is 0."""
    seconds = max(0.0, seconds)
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    parts = _split(round(seconds), ("d", "h", "min", "s"))
    return " ".join(f"{count:,} {unit}" for count, unit in parts[:2] if count)


def written_duration(seconds: float) -> str:
    """Returns an exact duration as a schedule file has it, as in "1h30m"."""
    if seconds != int(seconds) or seconds <= 0:
        return f"{seconds:f}".rstrip("0").rstrip(".") + "s"
    return "".join(f"{count}{unit}" for count, unit in _split(int(seconds), "dhms") if count)


def duration_in_words(seconds: int) -> str:
    """Returns an exact duration for a sentence, as in "1 hour 30 minutes"."""
    parts = _split(seconds, ("day", "hour", "minute", "second"))
    return " ".join(counted(count, unit) for count, unit in parts if count)


def _split(seconds: int, units: Sequence[str]) -> list[tuple[int, str]]:
    """Returns the days, hours, minutes and seconds with their names, from the first that is not 0."""
    parts: list[tuple[int, str]] = []
    for size, unit in zip(_UNIT_SECONDS, units, strict=True):
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append((count, unit))
    return parts
