"""Writes a set of minutes, hours, days or months as a cron field."""

from collections.abc import Collection

from ...rules.times.cron_text import WEEKDAY_NAMES
from ..english import ranges

SCALES = {
    "second": range(60),
    "minute": range(60),
    "hour": range(24),
    "day_of_month": range(1, 32),
    "month": range(1, 13),
    "day_of_week": range(7),
    "year": range(1970, 2101),
}
_DAY_NAMES = {number: name[:3].title() for number, name in enumerate(WEEKDAY_NAMES)}


def field_text(field: str, values: Collection[int]) -> str:
    ordered, scale = sorted(values), SCALES[field]
    if ordered == list(scale):
        return "*"
    if field == "day_of_week":
        return ",".join(ranges(ordered, _DAY_NAMES, "-"))
    step = ordered[1] - ordered[0] if len(ordered) > 2 else 1
    if step > 1 and ordered == list(range(ordered[0], ordered[-1] + 1, step)):
        # Where `*` starts among the years depends on the dialect.
        is_whole = field != "year" and ordered == list(scale[::step])
        return f"*/{step}" if is_whole else f"{ordered[0]}-{ordered[-1]}/{step}"
    return ",".join(ranges(ordered, through="-"))
