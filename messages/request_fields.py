"""Readers for single fields of commands and events."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, get_args

from .definition import Overlap
from .errors import Refusal, located, quoted
from .instants import parse_instant
from .limits import MAX_ID_BYTES, MAX_TEXT_CHARACTERS
from .names import check_name, check_namespace
from .scalars import word_reader
from .values import pack_value

FieldReader = Callable[[Any, str], object]


read_policy = word_reader(get_args(Overlap), optional_prefix="SCHEDULE_OVERLAP_POLICY_")


def read_overlap(value: object) -> Overlap:
    try:
        overlap: Overlap = read_policy(value)
    except Refusal as refusal:
        raise Refusal(*located("overlap", refusal)) from None
    return overlap


def _time(value: object, key: str) -> float:
    try:
        return parse_instant(value)
    except Refusal as refusal:
        raise Refusal(f"{key}: {refusal}") from None


def time_until(value: Any, key: str, now: float) -> float:
    # Milliseconds sent for seconds land here too, and must not cost a run its completion.
    if isinstance(value, int | float) and value > now:
        return now
    return min(now, _time(value, key))


def _zoned_time(value: object, key: str) -> float | str:
    seconds = _time(value, key)
    if isinstance(value, str) and datetime.fromisoformat(value.strip().upper()).tzinfo is None:
        return value
    return seconds


def _identifier(value: object, key: str) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)
    if isinstance(value, str) and value.isprintable() and 0 < len(value.encode()) <= MAX_ID_BYTES:
        return value
    raise Refusal(f"{key}: expected 1 to {MAX_ID_BYTES} bytes of printable text, got {quoted(value)}")


def _text(value: object, key: str) -> str:
    """Text for people is cut and mended rather than refused."""
    if not isinstance(value, str):
        raise Refusal(f"{key}: expected text, got {quoted(value)}")
    return value[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode()


def _error_text(value: object, key: str) -> str:
    try:
        return _text(value if isinstance(value, str) else repr(value), key)
    except RecursionError:
        return f"{quoted(value)}, nested too deeply to show"


COMMAND_FIELDS: dict[str, FieldReader] = {
    "request_id": _identifier,
    "run_id": _identifier,
    "conflict_token": _identifier,
    "note": _text,
    "input": pack_value,
    "overlap": lambda value, _: read_overlap(value),
    "from": _zoned_time,
    "to": _zoned_time,
    # Text may be a time as people write it, which only the schedule's zone can settle.
    "time": lambda value, key: _text(value, key) if isinstance(value, str) else _time(value, key),
    "since": _time,
    "until": _time,
}
SLA_QUERY_FIELDS: dict[str, FieldReader] = {"since": _zoned_time, "until": _zoned_time}
EVENT_FIELDS: dict[str, FieldReader] = {
    "run_id": _identifier,
    "claim": _identifier,
    "namespace": lambda value, _: check_namespace(value),
    "schedule": check_name,
    "step": check_name,
    "worker": lambda value, key: _error_text(value, key)[:MAX_ID_BYTES] or None,
    "error": _error_text,
}
