"""Reads lengths of time as people write them. Inside Dueline they are seconds."""

import re
from fractions import Fraction
from functools import lru_cache

from .errors import Refusal, quoted
from .scalars import tidy

MAX_DURATION_DAYS = 36_525

_MAX_CHARACTERS = 100
_UNIT_SECONDS = {
    unit: seconds
    for units, seconds in [
        ("ms msec msecs millis millisecond milliseconds", Fraction(1, 1000)),
        ("s sec secs second seconds", Fraction(1)),
        ("m min mins minute minutes", Fraction(60)),
        ("h hr hrs hour hours", Fraction(3_600)),
        ("d day days", Fraction(86_400)),
        ("w wk wks week weeks", Fraction(604_800)),
    ]
    for unit in units.split()
}

# A comma before three digits may group thousands, so it is never taken for a decimal comma.
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+|,[0-9]{1,2})?|\.[0-9]+)"
_TERM = re.compile(rf"({_NUMBER}) ?([a-z]+)\.?(?:,? and |, | )?")
_ISO = re.compile(
    rf"p(?:({_NUMBER})w)?(?:({_NUMBER})d)?(?:t(?=.)(?:({_NUMBER})h)?(?:({_NUMBER})m)?(?:({_NUMBER})s)?)?"
)
_STOPWATCH = re.compile(r"(?:([0-9]+) days?,? )?([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_CALENDAR_UNIT = re.compile(r"p[^t]*[0-9][ym].*|.*[0-9] ?(?:mos?|months?|y|yrs?|years?)\b.*")
_MINUTES_OR_MONTHS = re.compile(r"([1-9]|1[0-2]) ?M")


def parse_duration(value: object) -> float:
    """Reads "90s", "1h30m", "1.5 hours", "PT15M", "01:30:00" or a number of seconds. A day is 24 hours."""
    if isinstance(value, str) and len(value) <= _MAX_CHARACTERS:
        seconds: float = _parse_text(value)
    elif isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
        seconds = value
    else:
        raise _not_a_duration(value)
    if seconds > MAX_DURATION_DAYS * 86_400:
        raise Refusal("is over the limit of 100 years")
    return float(seconds)


def parse_whole_seconds(value: object) -> int:
    seconds = parse_duration(value)
    if not seconds.is_integer():
        raise Refusal(f"expected a whole number of seconds, got {quoted(value)}")
    return int(seconds)


def parse_period(value: object) -> int:
    """Reads the time between two due times, which is a whole number of seconds."""
    if parse_duration(value) < 1:
        raise Refusal(f"expected at least 1 second, got {quoted(value)}")
    return parse_whole_seconds(value)


@lru_cache(maxsize=1024)
def _parse_text(written: str) -> float:
    text = tidy(written)
    if match := _MINUTES_OR_MONTHS.fullmatch(text):
        raise Refusal(f'{quoted(written)} may mean minutes or months; write "{match[1]}m", or use cron')
    text = text.lower()
    if terms := _terms(text):
        # Fractions keep "1.1h" at exactly 3,960 seconds.
        return float(sum(Fraction(number.replace(",", ".")) * _UNIT_SECONDS[unit] for number, unit in terms))
    if re.fullmatch(r"[0-9]+:[0-9]{2}", text):
        raise Refusal(f'{quoted(written)} may mean hours or minutes; give units, as in "1h30m" or "1m30s"')
    if _CALENDAR_UNIT.fullmatch(text):
        raise Refusal(f"{quoted(written)} has no fixed length; give days, or use cron for months and years")
    raise _not_a_duration(written)


def _terms(text: str) -> list[tuple[str, str]]:
    """Returns the pairs of number and unit in `text`, or none if it is not a duration."""
    if re.fullmatch(_NUMBER, text):
        return [(text, "s")]
    for form, units in ((_ISO, "wdhms"), (_STOPWATCH, "dhms")):
        if match := form.fullmatch(text):
            return [(number, unit) for number, unit in zip(match.groups(), units, strict=True) if number]
    terms = []
    position = 0
    while position < len(text):
        match = _TERM.match(text, position)
        if match is None or match[2] not in _UNIT_SECONDS:
            return []
        terms.append((match[1], match[2]))
        position = match.end()
    return terms


def _not_a_duration(value: object) -> Refusal:
    return Refusal(f'expected a duration such as "90s", "1h30m" or a number of seconds, got {quoted(value)}')
