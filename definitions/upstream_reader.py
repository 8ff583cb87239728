"""Reads `after`, and the keys that say how long a start waits for those upstreams."""

from collections.abc import Mapping
from typing import Any, Literal

from ..messages.definition import TimeSpec, Upstream
from ..messages.durations import parse_duration, parse_whole_seconds
from ..messages.errors import Refusal, quoted
from ..messages.names import check_name, check_namespace
from ..messages.protocols import CAPABILITIES
from ..messages.scalars import read_text, tidy, tidy_name
from .keys import DURATION, TEXT, TIME, Key, name_of, one_or_list, table_of, word_key
from .tables import read_entries, read_table

MAX_UPSTREAMS = 100


def upstream_problems(values: Mapping[str, Any], table: Mapping[str, Any], times: TimeSpec) -> list[str]:
    """Returns what is wrong between `after` and a schedule's other keys, given those that could be read."""
    if not table.get("after"):
        return [
            f"{key}: applies only with after" for key in UPSTREAM_KEYS if key != "after" and key in values
        ]
    problems = []
    if not (times.has_times or any(table.get(key) for key in ("cron", "every", "calendar", "at"))):
        problems.append("after: needs due times to match, so give cron, every, calendar or at as well")
    if not CAPABILITIES[protocol := values.get("protocol", "dueline")].is_sent:
        problems.append(f'after: cannot apply with protocol = "{protocol}", under which nothing is started')
    return problems


def _read_after(value: object) -> tuple[Upstream, ...]:
    return tuple(dict.fromkeys(read_entries(value, _read_upstream, MAX_UPSTREAMS)))


def _read_upstream(value: object) -> Upstream:
    if isinstance(value, str):
        return Upstream(_read_name(value))
    if not isinstance(value, dict):
        raise Refusal(f"expected a schedule's name or a table, got {quoted(value)}")
    given = read_table(value, _ENTRY_KEYS)
    if "schedule" not in given:
        raise Refusal("schedule: is required")
    return Upstream(
        given["schedule"], given.get("namespace"), given.get("match", "all"), given.get("offset", 0)
    )


def _read_name(value: object) -> str:
    return check_name(tidy_name(read_text(value)))


def _read_offset(value: object) -> int:
    if isinstance(value, str) and (text := tidy(value)).startswith(("-", "+")):
        return parse_whole_seconds(text[1:]) * (-1 if text[0] == "-" else 1)
    if isinstance(value, int | float) and value < 0:
        return -parse_whole_seconds(-value)
    return parse_whole_seconds(value)


_ENTRY_KEYS = {
    "schedule": Key(_read_name, TEXT, "The upstream's name."),
    "namespace": Key(
        lambda value: check_namespace(tidy(read_text(value))),
        name_of("A-Za-z0-9_-"),
        "Default: the dependant's own.",
    ),
    "match": word_key(Literal["all", "latest"], "Which due times of the period must succeed. Default: all."),
    "offset": Key(_read_offset, TIME, 'Moves the period, as in "-1d" or "+30m".'),
}

UPSTREAM_KEYS = {
    "after": Key(
        _read_after,
        one_or_list(TEXT, table_of(_ENTRY_KEYS) | {"required": ["schedule"]}),
        "Schedules whose due times in a run's period must succeed before it starts.",
    ),
    "upstream_timeout": Key(
        parse_duration,
        DURATION,
        "The longest wait for them. Default: until the next due time.",
        "upstream_timeout_seconds",
    ),
    "on_upstream_timeout": word_key(
        Literal["miss", "run"], "Whether the run is then missed, or starts without them. Default: miss."
    ),
}
