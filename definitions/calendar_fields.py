"""A table's fields as people write them. A field has a name, so it can allow more than one of cron can."""

import re

from ..messages.errors import Refusal, quoted
from ..messages.scalars import tidy
from ..rules.times.cron_text import abbreviate, normal_fields

_RANGE_JOINT = re.compile(r" (?:TO|THROUGH|THRU) | ?\.\. ?")
# A slash is a step before a number, and a list's joint before a name.
_LIST_JOINT = re.compile(r",? (?:AND|&) | ?[;|] ?|(?<=[A-Z]) ?/ ?(?=[A-Z])|(?<=[A-Z]{3})\.? (?=[A-Z]{3})")
_NAME = re.compile(r"([A-Z]{3,})\.?")
_ORDINAL = re.compile(r"\b([0-9]+)(?:ST|ND|RD|TH)\b")
_WHOLE_HOUR = re.compile(r"([0-9]{1,2})(?::00){0,2} ?(?:([AP])\.?M\.?)?")


def normal_field(text: str) -> str:
    """Turns "Mondays to Thurs." into "MON-THU"."""
    joined = _LIST_JOINT.sub(",", _RANGE_JOINT.sub("-", tidy(text).upper()))
    named = _NAME.sub(lambda name: abbreviate(name[1].replace("DAYS", "DAY")), joined)
    return normal_fields(_ORDINAL.sub(r"\1", named))


def normal_hours(field: str) -> str:
    """Takes "8am" and "8:00" for 8."""
    return ",".join(map(_hour, field.split(",")))


def normal_month_days(field: str) -> str:
    return ",".join("L" if term == "LAST" else term for term in field.split(","))


def _hour(term: str) -> str:
    match = _WHOLE_HOUR.fullmatch(term)
    if "-" in term and re.search(r":|[AP]\.?M", term):
        raise Refusal(f'{quoted(term)} may or may not include its last hour; write hours as in "9-16"')
    if match is None and ":" in term:
        raise Refusal(f"{quoted(term)} is not a whole hour; give hour and minute apart")
    if match is None or term.isdigit() or (match[2] and not 1 <= int(match[1]) <= 12):
        return term
    return str(int(match[1]) % 12 + 12 * (match[2] == "P") if match[2] else int(match[1]))
