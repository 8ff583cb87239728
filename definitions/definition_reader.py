"""Turns the table that an author wrote into a `Definition`, and back."""

from typing import Any, get_args

import msgpack
import msgspec

from ..messages.celery_tasks import DEFAULT_CELERY_QUEUE, definition_problems
from ..messages.codec import Encoding
from ..messages.definition import MIN_CATCHUP_WINDOW_SECONDS, Backend, Catchup, Definition, Retry
from ..messages.durations import parse_duration
from ..messages.errors import ErrorCode, Refusal, located, quoted
from ..messages.limits import MAX_NESTING, MAX_TABLE_KEYS
from ..messages.names import check_name, check_queue
from ..messages.protocols import CAPABILITIES, Protocol
from ..messages.requests import read_policy
from ..messages.scalars import count_reader, read_switch, read_text, tidy, tidy_name, word_reader
from ..messages.values import pack_value, unpack_value
from .sla_reader import read_sla
from .tables import Reader, expect_table, key_label, plain, read_keys, read_table
from .time_spec_reader import TIME_READERS, build_time_spec

MAX_SOURCE_BYTES = 128 * 1024
MAX_LABEL_CHARACTERS = 256
MAX_TRIES = 1_000_000
MAX_RUNNING = 1_000_000
MAX_REMAINING_ACTIONS = 10**15


def read_definition(table: object) -> Definition:
    """Refuses with all of the table's problems. `rules.times.check_times` judges cron and calendar text."""
    problems: list[str] = []
    code: ErrorCode = "invalid"
    table = _definition_table(table)
    written = _plain_keys(table, problems)
    source = msgspec.msgpack.encode(written)
    if len(source) > MAX_SOURCE_BYTES:
        limit = f"{MAX_SOURCE_BYTES // 1024} KiB"
        raise Refusal(f"definition: {len(source):,} bytes is over the limit of {limit}", code="too_large")

    values = read_keys(written, _READERS, problems)
    times = build_time_spec(values, table, problems)
    # A policy that could not be read has been reported, and may well have meant allow_all.
    overlap = values.get("overlap", "skip" if table.get("overlap") is None else "allow_all")
    if "max_running" in values and overlap != "allow_all":
        problems.append(f'max_running: applies only with overlap = "allow_all", and this has "{overlap}"')
    protocol: Protocol = values.get("protocol", "dueline")
    capabilities = CAPABILITIES[protocol]
    if "sla" in values and not capabilities.reports_completion:
        problems.append(f'sla: cannot be judged with protocol = "{protocol}", under which no worker reports')
    if values.get("retry", Retry()).tries > 1 and not capabilities.is_sent:
        problems.append(
            f'retry: cannot apply with protocol = "{protocol}", under which Dueline starts nothing'
        )
    if capabilities.uses_celery_messages:
        problems += definition_problems(values, table)
        values.setdefault("queue", DEFAULT_CELERY_QUEUE)
    try:
        packed_input = read_input(table.get("input"))
    except Refusal as refusal:
        problems += refusal.problems
        code = refusal.code
    if problems:
        raise Refusal(*problems, code=code)
    fields = {_FIELDS[key][0]: value for key, value in values.items() if key in _FIELDS}
    return Definition(times=times, input=packed_input, source=source, **fields)


def write_definition(definition: Definition) -> dict[str, Any]:
    """The table as its author spelled it."""
    table: dict[str, Any] = unpack_value(definition.source) or {}
    if definition.input is not None:
        table["input"] = unpack_value(definition.input)
    return table


def read_input(value: object) -> bytes | None:
    return pack_value(_sorted_maps(value), "input")


def _definition_table(table: object) -> dict[Any, Any]:
    try:
        table = expect_table(table)
    except Refusal as refusal:
        raise Refusal(*located("definition", refusal)) from None
    if len(table) > MAX_TABLE_KEYS:
        raise Refusal(f"definition: {len(table):,} keys is over the limit of {MAX_TABLE_KEYS}")
    return table


def _plain_keys(table: dict[Any, Any], problems: list[str]) -> dict[str, Any]:
    """Readers see just what is kept as `source`, so that reading it again gives the same definition."""
    written = {}
    for key, value in table.items():
        if not isinstance(key, str):
            problems.append(f"definition: the keys of a table must be text, got {quoted(key)}")
        elif value is not None and key != "input":
            try:
                written[key if key in _READERS else plain(key)] = plain(value)
            except Refusal as refusal:
                problems += located(key_label(key), refusal)
    return written


def _sorted_maps(value: object, depth: int = 1) -> object:
    """Some languages write a map's keys in another order each time, which must not count as an edit."""
    if depth <= MAX_NESTING:
        if isinstance(value, list | tuple) and not isinstance(value, msgpack.ExtType):
            return [_sorted_maps(item, depth + 1) for item in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {key: _sorted_maps(value[key], depth + 1) for key in sorted(value)}
    return value


def _read_time_limit(value: object) -> float:
    seconds = parse_duration(value)
    if seconds == 0:
        raise Refusal(f"expected more than 0 seconds, got {quoted(value)}")
    return seconds


def _read_retry(value: object) -> Retry:
    given = read_table(value, _RETRY_READERS)
    # A default gives way to the other bound, rather than silently overrule it.
    default = Retry()
    backoff = given.get("backoff", min(default.backoff_seconds, given.get("max_backoff", float("inf"))))
    max_backoff = given.get("max_backoff", max(default.max_backoff_seconds, backoff))
    if max_backoff < backoff:
        raise Refusal(f"max_backoff: {max_backoff:g} s is less than backoff, {backoff:g} s")
    return Retry(given.get("tries", default.tries), backoff, max_backoff)


def _read_labels(value: object) -> dict[str, str]:
    labels = expect_table(value)
    problems = []
    for name, text in labels.items():
        if not (name.strip() and name.isprintable() and len(name) <= MAX_LABEL_CHARACTERS):
            problems.append(f"{quoted(name)} is not 1 to {MAX_LABEL_CHARACTERS} printable characters")
        elif not isinstance(text, str):
            problems.append(f"{key_label(name)}: expected text in quotes, got {quoted(text)}")
        elif len(text) > MAX_LABEL_CHARACTERS:
            problems.append(f"{key_label(name)}: is over the limit of {MAX_LABEL_CHARACTERS} characters")
        elif "\0" in text:  # PostgreSQL cannot store it
            problems.append(f"{key_label(name)}: expected text without a NUL character, got {quoted(text)}")
    if problems:
        raise Refusal(*problems)
    return dict(sorted(labels.items()))


_read_protocol = word_reader(get_args(Protocol))

_RETRY_READERS: dict[str, Reader] = {
    "tries": count_reader(1, MAX_TRIES),
    "backoff": parse_duration,
    "max_backoff": parse_duration,
}

# Each key that stands by itself: its field of `Definition`, and its reader.
_FIELDS: dict[str, tuple[str, Reader]] = {
    "jitter": ("jitter_seconds", parse_duration),
    "queue": ("queue", lambda value: check_queue(tidy(read_text(value)))),
    "task": ("task", lambda value: check_name(tidy_name(read_text(value)), "task")),
    "protocol": ("protocol", _read_protocol),
    "encoding": ("encoding", word_reader(get_args(Encoding))),
    "overlap": ("overlap", read_policy),
    "max_running": ("max_running", count_reader(1, MAX_RUNNING)),
    "catchup_window": (
        "catchup_window_seconds",
        lambda value: max(parse_duration(value), MIN_CATCHUP_WINDOW_SECONDS),
    ),
    "catchup": ("catchup", word_reader(get_args(Catchup))),
    "timeout": ("timeout_seconds", _read_time_limit),
    "heartbeat_timeout": ("heartbeat_timeout_seconds", _read_time_limit),
    "claims": ("claims", read_switch),
    "retry": ("retry", _read_retry),
    "pause_on_failure": ("pause_on_failure", read_switch),
    "paused": ("paused", read_switch),
    "remaining_actions": ("remaining_actions", count_reader(0, MAX_REMAINING_ACTIONS)),
    "backend": ("backend", word_reader(get_args(Backend))),
    "labels": ("labels", _read_labels),
    "description": ("description", read_text),
    "sla": ("sla", read_sla),
}

_READERS: dict[str, Reader] = {
    **TIME_READERS,
    **{key: reader for key, (_, reader) in _FIELDS.items()},
    # Packed apart from the rest, and listed so that a misspelling of it gets its suggestion.
    "input": lambda value: value,
}
