"""Reads a file's `[defaults]`, and lays each schedule's table over them."""

from typing import Any

from ..messages.errors import Refusal, located
from ..messages.protocols import CAPABILITIES
from ..rules.times.cron_text import split_zone_prefix
from .definition_reader import SCHEDULE_KEYS, read_definition
from .tables import key_label

# Times add up, so a default one would silently make a schedule due more often. A graph has no default.
_OWN_KEYS = ("cron", "every", "offset", "calendar", "at", "steps", "after")
DEFAULT_KEYS = {name: key for name, key in SCHEDULE_KEYS.items() if name not in _OWN_KEYS}
# What a key needs beside it, to be read by itself.
_COMPANIONS: dict[str, dict[str, Any]] = {
    "max_running": {"overlap": "allow_all"},
    "protocol": {"timeout": 1},
    "upstream_timeout": {"every": 1, "after": "upstream"},
    "on_upstream_timeout": {"every": 1, "after": "upstream"},
}


def read_defaults(table: dict[str, Any], problems: list[str]) -> dict[str, Any]:
    """Returns the sound keys. Each other one is reported once, and not again for every schedule."""
    sound = {}
    for name, value in table.items():
        if value is None:
            continue
        try:
            if name in _OWN_KEYS:
                raise Refusal(f"{key_label(name)}: belongs to one schedule, and cannot be a default")
            if name != "input":  # a file's dates in it become text only later
                read_definition({**_COMPANIONS.get(name, {}), name: value})
            sound[name] = value
        except Refusal as refusal:
            problems += located("defaults", refusal)
    return sound


def with_defaults(table: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Returns the table with each default that it lacks and can use. Labels are joined one by one."""
    if not defaults:
        return table
    own = {name: value for name, value in table.items() if value is not None}
    merged = own | {name: value for name, value in defaults.items() if name not in own}
    if isinstance(own.get("labels"), dict) and "labels" in defaults:
        merged["labels"] = defaults["labels"] | own["labels"]
    for name in _unusable_keys(merged) - own.keys():
        merged.pop(name, None)
    return merged


def _unusable_keys(table: dict[str, Any]) -> set[str]:
    """Returns the keys that the table's other keys rule out."""
    capabilities = CAPABILITIES[_word(table, "protocol", "dueline")]
    expressions = table.get("cron") if isinstance(table.get("cron"), list) else [table.get("cron")]
    names_zone = any(isinstance(text, str) and split_zone_prefix(text)[0] for text in expressions or ())
    rules = (
        (not capabilities.is_sent, {"retry", "pool", "priority"}),
        (not capabilities.reports_completion, {"sla"}),
        (capabilities.uses_celery_messages, {"claims", "heartbeat_timeout", "encoding"}),
        (_word(table, "overlap", "skip") != "allow_all", {"max_running"}),
        ("steps" in table, {"task"}),
        ("after" not in table, {"upstream_timeout", "on_upstream_timeout"}),
        (names_zone, {"timezone"}),
    )
    return {name for applies, names in rules if applies for name in names}


def _word(table: dict[str, Any], name: str, default: str) -> Any:
    try:
        return SCHEDULE_KEYS[name].read(table[name]) if name in table else default
    except Refusal:
        return default  # reading the table will report it
