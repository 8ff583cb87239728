from datetime import datetime

from dueline.definitions.definition_reader import read_definition
from dueline.rules.times import check_times, timetable


def instant(text):
    return int(datetime.fromisoformat(text).timestamp())


def table_of(**definition):
    spec = read_definition(definition).times
    check_times(spec)
    return timetable(spec)


def times_after(table, after, count):
    times = []
    while len(times) < count and (after := table.next_after(after)) is not None:
        times.append(after)
    return times


def local_times(after, count, **definition):
    """The next times as the zone's clock shows them, with their offsets."""
    table = table_of(**definition)
    times = times_after(table, instant(after), count)
    return [datetime.fromtimestamp(time, table.zone).isoformat() for time in times]
