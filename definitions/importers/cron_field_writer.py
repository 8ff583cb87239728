"""Writes a set of minutes, hours, days or months as a cron field."""

from collections.abc import Collection, Sequence
from itertools import groupby

from ...rules.times.cron_text import WEEKDAY_NAMES

SCALES = {
    "second": range(60),
    "minute": range(60),
    "hour": range(24),
    "day_of_month": range(1, 32),
    "month": range(1, 13),
    "day_of_week": range(7),
    "year": range(1970, 2101),
}
_DAY_NAMES = [name[:3].title() for name in WEEKDAY_NAMES]


def field_text(field: str, values: Collection[int]) -> str:
    ordered, scale = sorted(values), SCALES[field]
    if ordered == list(scale):
        return "*"
    if field == "day_of_week":
        return _listed(ordered, _DAY_NAMES)
    step = ordered[1] - ordered[0] if len(ordered) > 2 else 1
    if step > 1 and ordered == list(range(ordered[0], ordered[-1] + 1, step)):
        # Where `*` starts among the years depends on the dialect.
        is_whole = field != "year" and ordered == list(scale[::step])
        return f"*/{step}" if is_whole else f"{ordered[0]}-{ordered[-1]}/{step}"
    return _listed(ordered)


def _listed(ordered: list[int], names: Sequence[str] = ()) -> str:
    terms = []
    for _, pairs in groupby(enumerate(ordered), key=lambda pair: pair[1] - pair[0]):
        group = [names[value] if names else str(value) for _, value in pairs]
        terms += [f"{group[0]}-{group[-1]}"] if len(group) > 2 else group
    return ",".join(terms)
