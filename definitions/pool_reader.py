"""Turns the table that an author wrote into a `PoolDefinition`, and reads a job's `pool` and `priority`."""

import re
from typing import Any

import msgspec

from ..messages.durations import parse_duration
from ..messages.errors import Refusal, problems_of, quoted
from ..messages.names import check_name
from ..messages.pools import PoolDefinition
from ..messages.scalars import count_reader, read_text, tidy, tidy_name
from ..messages.values import unpack_value
from .keys import TEXT, Key, count_from
from .tables import expect_table, plain, read_table

MAX_SLOTS = 100_000
MAX_RATE = 10_000
MAX_PRIORITY = 1_000_000

_RATE = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(?: ?/ ?| per | an? | every )(.+)")
_NEGATIVE = re.compile(r"-[0-9]{1,18}")


def read_pool(table: object) -> PoolDefinition:
    """Reads a pool's table, or refuses with all its problems."""
    with problems_of("definition"):
        written = plain(expect_table(table))
    values = read_table(written, POOL_KEYS)
    if "slots" not in values and "rate" not in values:
        raise Refusal('slots: a pool needs slots, a rate or both, as in slots = 2 or rate = "5/s"')
    return PoolDefinition(**values, source=msgspec.msgpack.encode(written))


def write_pool(definition: PoolDefinition) -> dict[str, Any]:
    """Returns the table as its author wrote it."""
    return unpack_value(definition.source) or {}


def _read_rate(value: object) -> float:
    """Returns starts a second, for "5/s", "100 per hour" or "3/10m"."""
    match = _RATE.fullmatch(tidy(value)) if isinstance(value, str) else None
    try:
        period = match[2] if match else ""
        seconds = parse_duration(period if period[:1].isdigit() else f"1{period}") if match else 0.0
    except Refusal:
        seconds = 0.0
    if not (match and seconds):
        raise Refusal(f'expected starts and a period, such as "5/s", "100/h" or "3/10m", got {quoted(value)}')
    rate = float(match[1]) / seconds
    if rate == 0:
        raise Refusal(f"expected more than 0 starts, got {quoted(value)}; slots = 0 holds every start")
    if rate > MAX_RATE:
        raise Refusal(f"{quoted(value)} is over the limit of {MAX_RATE:,} a second")
    return rate


def _read_pool_name(value: object) -> str:
    return check_name(tidy_name(read_text(value)), "pool")


def _read_priority(value: object) -> int:
    is_negative_text = isinstance(value, str) and _NEGATIVE.fullmatch(tidy(value))
    return count_reader(-MAX_PRIORITY, MAX_PRIORITY)(int(tidy(str(value))) if is_negative_text else value)


POOL_KEYS = {
    "slots": Key(count_reader(0, MAX_SLOTS), count_from(0), "How many tries may be under way at once."),
    "rate": Key(_read_rate, TEXT, 'How often a try may start, such as "5/s" or "100/h".'),
    "description": Key(read_text, TEXT, "Text for people."),
}

# The keys by which a schedule or a step uses a pool.
POOL_USER_KEYS = {
    "pool": Key(_read_pool_name, TEXT, "The pool of this namespace whose limits each try waits for."),
    "priority": Key(
        _read_priority,
        {"type": ["integer", "string"], "pattern": r"^\s*-?[0-9]+\s*$"},
        "Among the waiters of a pool, the higher goes first. Default: 0.",
    ),
}
