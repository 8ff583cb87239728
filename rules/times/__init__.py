"""Works out due times: the instants that a schedule's keys stand for."""

from .checks import check_new_expressions, check_times
from .holiday_calendars import covered_years, holiday_on
from .jitter import actual_time
from .timetables import Timetable, timetable

__all__ = [
    "Timetable",
    "actual_time",
    "check_new_expressions",
    "check_times",
    "covered_years",
    "holiday_on",
    "timetable",
]
