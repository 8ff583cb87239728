"""Days that are found by counting: a month's nth business day, and every so many days from an anchor."""

from functools import lru_cache
from itertools import islice, product

from ...messages.definition import Holidays
from ...messages.limits import FIRST_YEAR
from . import bits
from .days_off import business_days
from .patterns import ALL_DAYS, Cycle, Pattern, days_of, month_span


def matching_days(pattern: Pattern, holidays: Holidays, years: range) -> int:
    """Returns the day numbers in those years that meet all of the pattern's conditions on dates."""
    wanted_years = pattern.dates.years & bits.run(years[0] - FIRST_YEAR, years[-1] - FIRST_YEAR)
    if not wanted_years:
        return 0
    days = days_of(pattern.dates._replace(years=wanted_years))
    if pattern.cycle:
        days &= _cycle_days(pattern.cycle)
    if pattern.business_days:
        counted = 0
        for nth in pattern.business_days:
            counted |= _nth_business_days(holidays, nth, years)
        days &= counted
    return days


def _cycle_days(cycle: Cycle) -> int:
    beginnings = bits.multiples(cycle.days, ALL_DAYS.bit_length())
    return beginnings * bits.run(0, cycle.open_days - 1) << cycle.first_day


@lru_cache(maxsize=1024)
def _nth_business_days(holidays: Holidays, nth: int, years: range) -> int:
    """One for each month that has so many. A negative `nth` counts back from the month's end."""
    all_business_days = business_days(holidays)
    days = 0
    for year, month in product(years, range(1, 13)):
        first, length = month_span(year, month)
        in_order = bits.members(bits.window(all_business_days, first, first + length - 1), descending=nth < 0)
        for index in islice(in_order, abs(nth) - 1, abs(nth)):
            days |= 1 << first + index
    return days
