"""A value as someone typed it means what the clean one does, or is refused with its cause."""

import pytest

from dueline.messages.errors import Refusal
from tests.definitions.test_definition_reader import meaning
from tests.rules.times.helpers import table_of


@pytest.mark.parametrize(
    ("field", "typed", "clean"),
    [
        ("day_of_week", "Monday to Friday", "MON-FRI"),
        ("day_of_week", "mon..fri", "MON-FRI"),
        ("day_of_week", "Mondays through Thurs.", "MON-THU"),
        ("day_of_week", "Sat/Sun", "SAT,SUN"),
        ("day_of_week", "Mon Wed\tFri", "MON,WED,FRI"),
        ("day_of_week", "Mon; Wed, and Fri", "MON,WED,FRI"),
        ("day_of_week", ["Tues.", "THURS"], "TUE,THU"),
        ("day_of_week", "Mon-Fri/2", "MON-FRI/2"),
        ("day_of_week", "FriL", "FRIL"),
        ("month", "Sept. to December", "SEP-DEC"),
        ("day_of_month", "1st, 22nd and last", "1,22,L"),
        ("hour", "8am", "8"),
        ("hour", ["12 AM", "12pm", "5 p.m.", "08:00", "23:00:00"], "0,12,17,8,23"),
    ],
)
def test_fields_of_a_table(field, typed, clean):
    (table,) = meaning({"calendar": {field: typed}}).times.calendar
    assert getattr(table, field) == clean


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"at": "Thursday, 31 January 2030 8:00 AM"}, {"at": "2030-01-31T08:00:00Z"}),
        ({"at": "Thu, 31 Jan 2030 08:00:00 GMT"}, {"at": "2030-01-31T08:00:00Z"}),
        ({"at": "Jan 31, 2030 at noon"}, {"at": "2030-01-31T12:00:00Z"}),
        ({"at": "2030-01-31 8.30pm"}, {"at": "2030-01-31T20:30:00Z"}),
        ({"skip": "Sun 3 Feb 2030"}, {"skip": "2030-02-03"}),
        ({"task": "Cafe\u0301\u00a0report\u200b"}, {"task": "Café report"}),
    ],
    ids=ascii,
)
def test_other_values(typed, clean):
    assert meaning(typed) == meaning(clean)


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"at": "8am"}, 'at: "8am" has no date'),
        ({"at": "8:00"}, 'at: "8:00" has no date'),
        ({"at": "Fri 31 Jan 2030"}, 'at: "Fri 31 Jan 2030" is a Thursday'),
        ({"calendar": {"hour": "8:30"}}, 'calendar: hour: "8:30" is not a whole hour'),
        ({"calendar": {"hour": "9am-5pm"}}, "may or may not include"),
        ({"calendar": {"hour": "13pm"}}, "calendar: hour: expected 0 to 23"),
    ],
    ids=str,
)
def test_what_has_no_single_meaning(typed, problem):
    with pytest.raises(Refusal) as refused:
        table_of(**typed)
    assert problem in str(refused.value)
