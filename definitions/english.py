"""Says in English when a schedule is due. It works from the parsed patterns, so it suits every dialect."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

from ..messages.amounts import duration_in_words, format_duration
from ..messages.definition import TimeSpec
from ..messages.limits import FIRST_YEAR, LAST_YEAR
from ..messages.zones import load_zone
from ..rules.times import bits
from ..rules.times.cron_text import MONTH_NAMES, WEEKDAY_NAMES
from ..rules.times.dialects import parse_calendar, parse_cron
from ..rules.times.holiday_calendars import date_of
from ..rules.times.patterns import LAST, ClockPattern, DatePattern, Interval, MonthDay, Pattern

_SINGLE_UNITS = (86_400, 3_600, 60, 1)

_MONTHS = dict(enumerate(map(str.title, MONTH_NAMES), start=1))
# The week is told from Monday, so that a weekend is not split.
_WEEKDAYS = {number: WEEKDAY_NAMES[number % 7].title() for number in range(1, 8)}
_NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}

_MOST_LISTED = 6


def spec_in_english(spec: TimeSpec, jitter_seconds: float = 0.0) -> str:
    """Returns a sentence such as "At 08:00 on Monday to Friday (Europe/Berlin)"."""
    zone = load_zone(spec.timezone)
    rules = [parse_cron(text, spec.dialect) for text in spec.cron]
    rules += [parse_calendar(table, spec.dialect) for table in spec.calendar]
    if spec.every_seconds:
        rules.append(Interval(spec.every_seconds, spec.offset_seconds))
    parts = [_interval(rule) if isinstance(rule, Interval) else _pattern(rule) for rule in rules]
    if spec.at:
        parts.append("once at " + _joined(_few([_moment(time, zone) for time in spec.at])))
    if not parts:
        return "Only when triggered"
    text = "; also ".join(_few(parts))
    if spec.skip:
        skips = [_skip(parse_calendar(table, spec.dialect)) for table in spec.skip]
        text += "; except " + _joined(_few(skips))
    if spec.holidays:
        days_off = [f"holidays of {code}" for code in spec.holidays.codes]
        text += "; not on " + _joined(_few([*days_off, *map(_day, spec.holidays.days)]), "or")
    bounds = [
        f"{word} {_moment(time, zone)}"
        for word, time in (("from", spec.start), ("until", spec.end))
        if time is not None
    ]
    if bounds:
        text += "; " + " ".join(bounds)
    if spec.at or spec.skip or spec.holidays or bounds or any(isinstance(rule, Pattern) for rule in rules):
        text += f" ({spec.timezone})"
    if jitter_seconds:
        delay = (
            duration_in_words(int(jitter_seconds))
            if jitter_seconds % 1 == 0
            else format_duration(jitter_seconds)
        )
        text += f", each start delayed by up to {delay}"
    return text[0].upper() + text[1:]


def _interval(interval: Interval) -> str:
    """Describes an interval, which counts from the Unix epoch whatever the schedule's zone."""
    period, offset = interval
    text = "every " + duration_in_words(period).removeprefix("1 " if period in _SINGLE_UNITS else "")
    if period <= 3_600 and 3_600 % period == 0 and not offset:
        return text
    first = datetime.fromtimestamp(offset, load_zone("UTC"))
    clock = _clock_time(first.hour, first.minute, first.second)
    if period == 86_400:
        return f"{text} at {clock} UTC"
    day = "" if 86_400 % period == 0 else f" on {first.day} {_MONTHS[first.month]} {first.year}"
    return f"{text}, counted from {clock} UTC{day}"


def _pattern(pattern: Pattern) -> str:
    clock, dates = _clock(pattern.clock), _days(pattern)
    # "At 09:00 in December" would read as once.
    if clock.startswith("at") and (not dates or re.match("in (?!one week)", dates)):
        dates = f"every day {dates}"
    return f"{clock} {dates}".strip()


def _skip(pattern: Pattern) -> str:
    """Describes what is left out. Whole days, hours and minutes are told as spans, not as their seconds."""
    seconds, minutes, hours = (sorted(bits.members(field)) for field in pattern.clock)
    clock, dates = _clock(pattern.clock), _days(pattern)
    if len(seconds) == len(minutes) == 60:
        clock = _in_hours(hours, "from") if len(hours) < 24 else "" if dates else "at any time"
    elif len(seconds) == 60 and len(hours) * len(groups := _consecutive(minutes)) <= _MOST_LISTED:
        spans = [(_clock_time(h, g[0], 0), _clock_time(h, g[-1], 0)) for h in hours for g in groups]
        clock = _joined(
            [f"at {first}" if first == last else f"from {first} to {last}" for first, last in spans]
        )
    elif len(seconds) == 60:
        of_hours = "of every hour" if len(hours) == 24 else _in_hours(hours, "during")
        clock = f"in {_numbered('minute', minutes)} {of_hours}"
    return f"{clock} {dates}".strip()


def _moment(time: int, zone: ZoneInfo) -> str:
    at = datetime.fromtimestamp(time, zone)
    return f"{_clock_time(at.hour, at.minute, at.second)} on {at.day} {_MONTHS[at.month]} {at.year}"


def _clock(clock: ClockPattern) -> str:
    seconds, minutes, hours = (sorted(bits.members(field)) for field in clock)
    if len(seconds) * len(minutes) * len(hours) <= _MOST_LISTED:
        return "at " + _joined([_clock_time(h, m, s) for h in hours for m in minutes for s in seconds])
    if seconds == [0] and len(minutes) == 1:
        hourly = "on the hour" if minutes == [0] else f"at minute {minutes[0]}"
        if gap := _even_gap(hours, 24):
            return f"{_every(gap, 'hour')} {hourly}"
        times = {hour: _clock_time(hour, minutes[0], 0) for hour in hours}
        if gap := _steady_gap(hours):
            return f"{_every(gap, 'hour')} from {times[hours[0]]} to {times[hours[-1]]}"
        return "at " + _joined([each + " hourly" * (" to " in each) for each in ranges(hours, times)])
    text = _within("second", seconds)
    if seconds == [0]:
        text = _within("minute", minutes)
    elif len(minutes) < 60:
        text += f" of {_numbered('minute', minutes)}"
    elif not _even_gap(seconds, 60):
        text += " of every minute"
    if len(hours) < 24:
        return f"{text} {_in_hours(hours, 'during')}"
    names_minutes = not _even_gap(minutes, 60) if seconds == [0] else len(minutes) < 60
    return f"{text} of every hour" if names_minutes else text


def _in_hours(hours: list[int], preposition: str) -> str:
    if (gap := _steady_gap(hours) or 1) > 1:
        return f"in every {_ordinal(gap)} hour from {hours[0]:02}:00 to {hours[-1]:02}:59"
    return f"{preposition} " + _joined(
        [f"{each[0]:02}:00 to {each[-1]:02}:59" for each in _consecutive(hours)]
    )


def _steady_gap(values: list[int]) -> int | None:
    """Returns the one gap between values that are too many to list, wherever they begin and end."""
    gaps = {later - earlier for earlier, later in pairwise(values)}
    return gaps.pop() if len(gaps) == 1 and len(values) >= _MOST_LISTED else None


def _clock_time(hour: int, minute: int, second: int) -> str:
    return f"{hour:02}:{minute:02}" + (f":{second:02}" if second else "")


def _within(unit: str, values: list[int]) -> str:
    gap = _even_gap(values, 60)
    return _every(gap, unit) if gap else f"on {_numbered(unit, values)}"


def _even_gap(values: list[int], size: int) -> int | None:
    """Returns the gap between values that divide their unit evenly, as */7 minutes does not."""
    gap = size // len(values)
    return gap if len(values) > 1 and size % gap == 0 and values == list(range(0, size, gap)) else None


def _numbered(unit: str, values: list[int]) -> str:
    if (gap := _steady_gap(values) or 1) > 1 and len(values) > _MOST_LISTED:
        return f"every {_ordinal(gap)} {unit} from {values[0]} to {values[-1]}"
    return f"{unit}{'s' * (len(values) > 1)} {_joined(ranges(values))}"


def _days(pattern: Pattern) -> str:
    """Describes the days that a pattern matches. Returns "" for every day."""
    parts = [_business_days(pattern.business_days) if pattern.business_days else "", _dates(pattern.dates)]
    if cycle := pattern.cycle:
        period = _every(cycle.days, "day") if cycle.days % 7 else _every(cycle.days // 7, "week")
        parts.append(f"{'in one week of ' * (cycle.open_days > 1)}{period} from {_day(cycle.first_day)}")
    return ", ".join(filter(None, parts))


def _day(number: int) -> str:
    day = date_of(number)
    return f"{day.day} {_MONTHS[day.month]} {day.year}"


def _business_days(places: tuple[int, ...]) -> str:
    forward = [place for place in places if place > 0]
    if len(forward) == 31:
        return "on every business day"
    names = ranges(forward, {place: _ordinal(place) for place in forward})
    names += ["last" if place == -1 else f"{_ordinal(-place)} to last" for place in places if place < 0]
    return f"on the {_joined(names)} business day{'s' * (len(places) > 1)} of the month"


def _dates(dates: DatePattern) -> str:
    """Describes the fields for days, months and years. Returns "" for every day."""
    days, months = sorted(bits.members(dates.month_days)), sorted(bits.members(dates.months))
    years = [FIRST_YEAR + index for index in sorted(bits.members(dates.years))]
    weekdays = sorted(day or 7 for day in bits.members(dates.weekdays))
    any_day, any_weekday = len(days) == 31, len(weekdays) == 7
    if dates.either_day and (any_day or any_weekday):
        any_day = any_weekday = True
    in_years = "" if len(years) > LAST_YEAR - FIRST_YEAR else _joined(ranges(years))
    if len(days) == len(months) == 1 and any_weekday and not dates.moving_days:
        year = f"in {in_years}" if len(years) > 1 and in_years else in_years
        return f"on {days[0]} {_MONTHS[months[0]]} {year}".strip()

    of_month = [f"the {text}" for text in ranges(days, {day: _ordinal(day) for day in days})]
    if (gap := _steady_gap(days) or 1) > 1 and len(days) > _MOST_LISTED:
        of_month = [f"every {_ordinal(gap)} day from the {_ordinal(days[0])} to the {_ordinal(days[-1])}"]
    of_month += map(_moving_day, sorted(dates.moving_days))
    of_week = ranges(weekdays, _WEEKDAYS)
    of_week += [
        f"the {_NTH[nth]} {_WEEKDAYS[day or 7]} of the month" for day, nth in sorted(dates.nth_weekdays)
    ]
    if any_day:
        text = "" if any_weekday else f"on {_joined(of_week)}"
    elif any_weekday:
        text = f"on {_joined(of_month)} of the month"
    elif dates.either_day:
        text = f"on {_joined(of_month)} of the month, and also on {_joined(of_week)}"
    else:
        text = f"on {_joined(of_month)} of the month if that is {_joined(of_week, 'or')}"
    in_months = "" if len(months) == 12 else _joined(ranges(months, _MONTHS))
    limits = [f"in {limit}" for limit in (in_months, in_years) if limit]
    return ", ".join(filter(None, [text, *limits]))


def _moving_day(day: MonthDay) -> str:
    if day.number > 0:
        return f"the weekday nearest the {_ordinal(day.number)}"
    if day.number == 0:
        return "the last weekday" if day.nearest_weekday else "the last day"
    counted_back = f"the {_ordinal(1 - day.number)} to last day"
    return f"the weekday nearest {counted_back}" if day.nearest_weekday else counted_back


def _joined(texts: Sequence[str], word: str = "and") -> str:
    return texts[0] if len(texts) == 1 else f"{', '.join(texts[:-1])} {word} {texts[-1]}"


def _few(texts: list[str]) -> list[str]:
    """Cuts a long list short, and says how many are left out."""
    left_out = len(texts) - _MOST_LISTED
    return [*texts[:_MOST_LISTED], f"{left_out:,} more"] if left_out > 1 else texts


def ranges(values: list[int], names: dict[int, str] | None = None, through: str = " to ") -> list[str]:
    """Names the sorted values, with three or more in a row as one range, such as "1 to 5"."""
    texts: list[str] = []
    for group in _consecutive(values):
        named = [names[value] if names else str(value) for value in group]
        texts += [f"{named[0]}{through}{named[-1]}"] if len(group) > 2 else named
    return texts


def _consecutive(values: list[int]) -> list[list[int]]:
    """Groups the values that follow one another."""
    groups = groupby(enumerate(values), key=lambda pair: pair[1] - pair[0])
    return [[value for _, value in pairs] for _, pairs in groups]


def _every(count: int, unit: str) -> str:
    return f"every {unit}" if count == 1 else f"every {count} {unit}s"


def _ordinal(number: int) -> str:
    return f"{number}{'th' if 11 <= number <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
