"""Checks one decoded command, event or log chunk, field by field, and gives it its type."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, get_args, get_type_hints

import msgspec

from .access_commands import AccessChange, AccessRequest, check_access_change
from .commands import (
    CancelRun,
    Change,
    Command,
    ListPools,
    ListViolations,
    Pause,
    Query,
    ReadLog,
    Rerun,
    Selection,
    SharedCommand,
    SlaReport,
    Why,
)
from .definition import Overlap
from .errors import Refusal, located, quoted, unknown
from .events import Event
from .instants import parse_instant
from .limits import (
    MAX_ID_BYTES,
    MAX_PROGRESS_BYTES,
    MAX_RETRY_AFTER_SECONDS,
    MAX_TABLE_KEYS,
    MAX_TEXT_CHARACTERS,
    MAX_VALUE_BYTES,
)
from .logs import MAX_CHUNK_BYTES, LogChunk
from .names import ALL_NAMESPACES, check_name, check_namespace, key_of_id, parse_run_id, split_key
from .scalars import word_reader
from .values import pack_value

FieldReader = Callable[[Any, str], object]


read_policy = word_reader(get_args(Overlap), optional_prefix="SCHEDULE_OVERLAP_POLICY_")


class NotUnderstood(Refusal):
    """The item is not a command or an event at all, as opposed to one with a wrong field."""


class ReadEvent(NamedTuple):
    """A checked event. `loss` is set if it stands although a part of it had to be left out."""

    event: Event
    loss: Refusal | None = None


def read_command(item: object) -> Change | Query | AccessRequest:
    kind, fields = _typed_fields(item, _COMMANDS)
    readers = _ZONED_FIELDS if kind in (ListViolations, SlaReport, Pause) else _COMMAND_FIELDS
    command: Change | Query | AccessRequest = _convert(kind, fields, readers)
    if "run_id" in fields and isinstance(command, CancelRun | Rerun | Why | ReadLog):
        if getattr(command, "time", None) is not None:
            raise Refusal("time: cannot be given together with run_id")
        return _addressed(command, fields["run_id"])
    if isinstance(command, Command):
        check_namespace(command.namespace)
        check_name(command.schedule)
    elif isinstance(command, Selection):
        _check_listing(command)
    elif isinstance(command, ListPools):
        _check_pool_listing(command)
    elif isinstance(command, SharedCommand):
        check_namespace(command.namespace)
        check_name(command.name, command.noun)
    elif isinstance(command, AccessChange) and isinstance(item, dict):
        check_access_change(command, item)
    return command


def read_event(item: object, now: float) -> ReadEvent:
    """Checks an event. Its time is `now` unless it gives an earlier one."""
    kind, fields = _typed_fields(item, _EVENTS)
    loss = None
    for key, max_bytes in (("result", MAX_VALUE_BYTES), ("progress", MAX_PROGRESS_BYTES)):
        if key in fields:
            try:
                fields[key] = pack_value(fields[key], key, max_bytes)
            except Refusal as refusal:
                loss = Refusal(f"{refusal}; the event was applied without it", code=refusal.code)
                del fields[key]
                if key == "result":
                    fields.setdefault("error", f"{refusal}; it was not kept")
    for key in ("time", "start_time"):
        if key in fields:
            fields[key] = _time_until(fields[key], key, now)
    fields.setdefault("time", now)
    if "run_id" in fields:
        fields.pop("schedule", None)
        fields.pop("namespace", None)
    elif "schedule" not in fields:
        raise Refusal("run_id: is missing; an event of a watch schedule gives schedule in its place")
    return ReadEvent(_convert(kind, fields, _EVENT_FIELDS), loss)


def read_log_chunk(item: object) -> LogChunk:
    kind, fields = _typed_fields(item, _LOG_CHUNKS)
    if "run_id" in fields:
        fields.pop("schedule", None)
        fields.pop("namespace", None)
    elif not ("schedule" in fields and "start_time" in fields):
        raise Refusal("run_id: is missing; a watched job's log gives schedule and start_time in its place")
    chunk: LogChunk = _convert(kind, fields, _LOG_FIELDS)
    if chunk.run_id is not None and parse_run_id(chunk.run_id) is None:
        raise Refusal(f"run_id: expected the id of one run, got {quoted(chunk.run_id)}")
    if chunk.skipped > chunk.offset:
        raise Refusal(f"skipped: expected at most the offset, {chunk.offset}, got {chunk.skipped}")
    return chunk


def _by_tag(*kinds: Any) -> dict[str, tuple[Any, frozenset[str]]]:
    return {
        kind.__struct_config__.tag: (kind, frozenset(("type", *kind.__struct_encode_fields__)))
        for kind in kinds
    }


_COMMANDS = _by_tag(*get_args(Change | Query | AccessRequest))
_EVENTS = _by_tag(*get_args(Event))
_LOG_CHUNKS = _by_tag(LogChunk)


def _typed_fields(item: object, kinds: dict[str, tuple[Any, frozenset[str]]]) -> tuple[Any, dict[str, Any]]:
    if not isinstance(item, dict):
        raise NotUnderstood(f'expected a map with a "type", got {quoted(item)}')
    tag = item.get("type")
    if tag is None:
        raise NotUnderstood(f"type: is missing; expected one of {', '.join(kinds)}")
    if not isinstance(tag, str) or tag not in kinds:
        raise NotUnderstood(f"type: {unknown(tag, kinds)}")
    kind, known = kinds[tag]
    if known.issuperset(item) and None not in item.values():
        return kind, item.copy()
    return kind, {key: value for key, value in item.items() if value is not None and key in known}


def _convert(kind: Any, fields: dict[str, Any], readers: dict[str, FieldReader]) -> Any:
    for key, value in fields.items():
        if key in readers:
            fields[key] = readers[key](value, key)
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise Refusal(_explain(str(error), kind, fields)) from None
    except UnicodeEncodeError as error:
        key = next((key for key, value in fields.items() if value is error.object), "body")
        raise Refusal(f"{key}: holds text that is not valid Unicode") from None


def _explain(problem: str, kind: Any, fields: dict[str, Any]) -> str:
    """Rewrites msgspec's "Expected `int`, got `str` - at `$.limit`" with the key first."""
    cause, _, path = problem.replace("`", "").rpartition(" - at $.")
    if not cause:
        return f"{path.rpartition(' ')[2]}: is missing" if "missing required" in path else path
    if cause.startswith("Invalid enum"):
        words = get_args(get_type_hints(kind)[path])
        # An optional field has its words one level down.
        return f"{path}: {unknown(fields[path], get_args(words[0]) or words)}"
    return f"{path}: {cause[0].lower()}{cause[1:200]}"


def _addressed(command: CancelRun | Rerun | Why | ReadLog, run_id: str) -> CancelRun | Rerun | Why | ReadLog:
    key = key_of_id(run_id)
    if key is None:
        raise Refusal(f"run_id: no run has the id {quoted(run_id)}", code="not_found")
    namespace, name = split_key(key)
    if command.schedule not in ("", name):
        raise Refusal(f"run_id: is not a run of {quoted(command.schedule)}", code="not_found")
    return msgspec.structs.replace(command, namespace=namespace, schedule=name)


def _check_listing(listing: Selection) -> None:
    if listing.namespace != ALL_NAMESPACES or listing.schedule is not None:
        check_namespace(listing.namespace)
    if listing.schedule is not None:
        check_name(listing.schedule)
    if len(listing.namespaces or ()) > MAX_TABLE_KEYS:
        raise Refusal(f"namespaces: is over the limit of {MAX_TABLE_KEYS}", code="too_large")
    for namespace in listing.namespaces or ():
        check_namespace(namespace)
    if len(listing.labels) > MAX_TABLE_KEYS:
        raise Refusal(
            f"labels: {len(listing.labels):,} is over the limit of {MAX_TABLE_KEYS}", code="too_large"
        )
    if not all(name.isprintable() and value.isprintable() for name, value in listing.labels.items()):
        raise Refusal("labels: expected printable text")


def _check_pool_listing(listing: ListPools) -> None:
    if listing.namespace != ALL_NAMESPACES:
        check_namespace(listing.namespace)
    if listing.pool is not None:
        check_name(listing.pool, "pool")
    if listing.page is not None and not listing.page.isprintable():
        raise Refusal(f"page: expected the next_page of an earlier reply, got {quoted(listing.page)}")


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


def _time_until(value: Any, key: str, now: float) -> float:
    if type(value) is float and 0 <= value <= now:
        return value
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


def _names(value: object, key: str) -> object:
    return [check_name(each, key) for each in value] if isinstance(value, list) else value


def _text(value: object, key: str) -> str:
    """Reads text for people, which is cut and mended rather than refused."""
    if not isinstance(value, str):
        raise Refusal(f"{key}: expected text, got {quoted(value)}")
    return value[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode()


def _retry_after(value: object, _: str) -> float | None:
    """Returns the seconds, up to a day. Any other value is ignored, since the completion must count."""
    if isinstance(value, int | float) and value >= 0:
        return float(min(value, MAX_RETRY_AFTER_SECONDS))
    return None


def _error_text(value: object, key: str) -> str:
    try:
        return _text(value if isinstance(value, str) else repr(value), key)
    except RecursionError:
        return f"{quoted(value)}, nested too deeply to show"


def _log_text(value: object, key: str) -> str:
    """Reads a job's output. What is not Unicode becomes "?", so a stray byte moves no later offset."""
    if not isinstance(value, str):
        raise Refusal(f"{key}: expected text, got {quoted(value)}")
    data = value.encode(errors="replace")
    if len(data) > MAX_CHUNK_BYTES:
        raise Refusal(f"{key}: {len(data):,} bytes is over the limit of 256 KiB", code="too_large")
    return data.decode()


_COMMAND_FIELDS: dict[str, FieldReader] = {
    "request_id": _identifier,
    "run_id": _identifier,
    "conflict_token": _identifier,
    "by": _identifier,
    "note": _text,
    "steps": _names,
    "input": pack_value,
    "overlap": lambda value, _: read_overlap(value),
    "from": _zoned_time,
    "to": _zoned_time,
    # Text may be a time as people write it, which only the schedule's zone can settle.
    "time": lambda value, key: _text(value, key) if isinstance(value, str) else _time(value, key),
    "expires": _time,
    "since": _time,
    "until": _time,
}
_ZONED_FIELDS: dict[str, FieldReader] = _COMMAND_FIELDS | {"since": _zoned_time, "until": _zoned_time}
_EVENT_FIELDS: dict[str, FieldReader] = {
    "run_id": _identifier,
    "claim": _identifier,
    "namespace": lambda value, _: check_namespace(value),
    "schedule": check_name,
    "step": check_name,
    "worker": lambda value, key: _error_text(value, key)[:MAX_ID_BYTES] or None,
    "error": _error_text,
    "retry_after": _retry_after,
}
_LOG_FIELDS: dict[str, FieldReader] = {
    **{key: _EVENT_FIELDS[key] for key in ("run_id", "namespace", "schedule")},
    "start_time": _time,
    "text": _log_text,
}
