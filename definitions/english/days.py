"""The days that a pattern matches, in English."""

from ...messages.limits import FIRST_YEAR, LAST_YEAR
from ...rules.times import bits
from ...rules.times.cron_text import MONTH_NAMES, WEEKDAY_NAMES
from ...rules.times.days_off import date_of
from ...rules.times.patterns import LAST, DatePattern, MonthDay, Pattern
from .lists import every, joined, ordinal, ranges

MONTHS = dict(enumerate(map(str.title, MONTH_NAMES), start=1))
# The week is told from Monday, so that a weekend is not split.
_WEEKDAYS = {number: WEEKDAY_NAMES[number % 7].title() for number in range(1, 8)}
_NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}


def days_in_english(pattern: Pattern) -> str:
    """Empty for every day."""
    parts = [_business_days(pattern.business_days) if pattern.business_days else "", _dates(pattern.dates)]
    if cycle := pattern.cycle:
        period = every(cycle.days, "day") if cycle.days % 7 else every(cycle.days // 7, "week")
        parts.append(
            f"{'in one week of ' * (cycle.open_days > 1)}{period} from {day_in_english(cycle.first_day)}"
        )
    return ", ".join(filter(None, parts))


def day_in_english(number: int) -> str:
    day = date_of(number)
    return f"{day.day} {MONTHS[day.month]} {day.year}"


def _business_days(places: tuple[int, ...]) -> str:
    forward = [place for place in places if place > 0]
    if len(forward) == 31:
        return "on every business day"
    names = ranges(forward, {place: ordinal(place) for place in forward})
    names += ["last" if place == -1 else f"{ordinal(-place)} to last" for place in places if place < 0]
    return f"on the {joined(names)} business day{'s' * (len(places) > 1)} of the month"


def _dates(dates: DatePattern) -> str:
    """Empty for every day."""
    days, months = sorted(bits.members(dates.month_days)), sorted(bits.members(dates.months))
    years = [FIRST_YEAR + index for index in sorted(bits.members(dates.years))]
    weekdays = sorted(day or 7 for day in bits.members(dates.weekdays))
    any_day, any_weekday = len(days) == 31, len(weekdays) == 7
    if dates.either_day and (any_day or any_weekday):
        any_day = any_weekday = True
    in_years = "" if len(years) > LAST_YEAR - FIRST_YEAR else joined(ranges(years))
    if len(days) == len(months) == 1 and any_weekday and not dates.moving_days:
        year = f"in {in_years}" if len(years) > 1 and in_years else in_years
        return f"on {days[0]} {MONTHS[months[0]]} {year}".strip()

    of_month = [f"the {text}" for text in ranges(days, {day: ordinal(day) for day in days})]
    of_month += map(_moving_day, sorted(dates.moving_days))
    of_week = ranges(weekdays, _WEEKDAYS)
    of_week += [
        f"the {_NTH[nth]} {_WEEKDAYS[day or 7]} of the month" for day, nth in sorted(dates.nth_weekdays)
    ]
    if any_day:
        text = "" if any_weekday else f"on {joined(of_week)}"
    elif any_weekday:
        text = f"on {joined(of_month)} of the month"
    elif dates.either_day:
        text = f"on {joined(of_month)} of the month, and also on {joined(of_week)}"
    else:
        text = f"on {joined(of_month)} of the month if that is {joined(of_week, 'or')}"
    in_months = "" if len(months) == 12 else joined(ranges(months, MONTHS))
    limits = [f"in {limit}" for limit in (in_months, in_years) if limit]
    return ", ".join(filter(None, [text, *limits]))


def _moving_day(day: MonthDay) -> str:
    if day.number > 0:
        return f"the weekday nearest the {ordinal(day.number)}"
    if day.number == 0:
        return "the last weekday" if day.nearest_weekday else "the last day"
    counted_back = f"the {ordinal(1 - day.number)} to last day"
    return f"the weekday nearest {counted_back}" if day.nearest_weekday else counted_back
