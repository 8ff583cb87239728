"""Names of namespaces, schedules, queues and runs, and the shard that each belongs to."""

import re
import zlib
from functools import lru_cache
from typing import NamedTuple

from .errors import Refusal, quoted
from .instants import format_instant, parse_instant
from .limits import MAX_NAME_BYTES, MAX_NAMESPACE_CHARACTERS

DEFAULT_NAMESPACE = "default"
ALL_NAMESPACES = "*"

_NAMESPACE = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_NAMESPACE_CHARACTERS}}}")
_QUEUE = re.compile(rf"[A-Za-z0-9_.-]{{1,{MAX_NAMESPACE_CHARACTERS}}}")
_RUN_LETTERS = "tbr"  # of the suffixes of triggers, backfills and reruns
_BACKFILL_ID = re.compile(r"([^/]+/.+)~b\d{1,18}", re.ASCII)
_RUN_ID = re.compile(r"([^/]+/.+)@(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)(?:~([a-z]\d{1,18}))?", re.ASCII)


def check_namespace(namespace: object) -> str:
    if isinstance(namespace, str) and _NAMESPACE.fullmatch(namespace):
        return namespace
    raise Refusal(
        f"namespace: expected 1 to {MAX_NAMESPACE_CHARACTERS} letters, digits, _ or -, "
        f"got {quoted(namespace)}"
    )


def check_queue(queue: object) -> str:
    if isinstance(queue, str) and _QUEUE.fullmatch(queue):
        return queue
    raise Refusal(
        f"queue: expected 1 to {MAX_NAMESPACE_CHARACTERS} letters, digits, dots, _ or -, got {quoted(queue)}"
    )


def check_name(name: object, key: str = "schedule") -> str:
    """Returns the name of a schedule, task or step, or refuses it."""
    if isinstance(name, str) and name.strip() and name.isprintable() and len(name.encode()) <= MAX_NAME_BYTES:
        return name
    raise Refusal(f"{key}: expected 1 to {MAX_NAME_BYTES} bytes of printable text, got {quoted(name)}")


def schedule_key(namespace: str, name: str) -> str:
    """Returns one string for a schedule. A namespace holds no slash, so the first one splits it again."""
    return f"{namespace}/{name}"


def split_key(key: str) -> tuple[str, str]:
    namespace, _, name = key.partition("/")
    return namespace, name


def key_hash(key: str) -> int:
    """Returns the number that gives a schedule its shard. Stored rows depend on it, so it never changes."""
    return zlib.crc32(key.encode())


def shard_of(key: str, shard_count: int) -> int:
    return key_hash(key) % shard_count


class RunKey(NamedTuple):
    """The parts of a run id. `suffix` is empty for an automatic run."""

    key: str
    nominal_time: int
    suffix: str = ""


def format_run_id(key: str, nominal_time: int, suffix: str = "") -> str:
    run_id = f"{key}@{_format_second(nominal_time)}"
    return f"{run_id}~{suffix}" if suffix else run_id


def parse_run_id(run_id: str) -> RunKey | None:
    """Returns the parts of a run's id, or None for text that is not one."""
    match = _RUN_ID.fullmatch(run_id)
    if match is None or not run_id.isprintable():
        return None
    try:
        return RunKey(match[1], _parse_second(match[2]), match[3] or "")
    except Refusal:
        return None


def step_suffix(run_suffix: str, position: int) -> str:
    """Returns a step's suffix. Workers accept only a letter and digits, so it has its run's as digits.

    Those are the run's number and one for its letter, before four for the step's position.
    """
    if not run_suffix:
        return f"s{position}"
    return f"s{run_suffix[1:]}{_RUN_LETTERS.index(run_suffix[0]) + 1}{position:04}"


def split_step_suffix(suffix: str) -> tuple[str, int] | None:
    """Returns the suffix of a step's run and the step's position, or None if it is not a step's."""
    if suffix[:1] != "s":
        return None
    run, position = divmod(int(suffix[1:]), 10_000)
    number, letter = divmod(run, 10)
    run_suffix = f"{_RUN_LETTERS[letter - 1]}{number}" if 0 < letter <= len(_RUN_LETTERS) else ""
    return (run_suffix, position) if step_suffix(run_suffix, position) == suffix else None


def format_step_id(key: str, nominal_time: int, run_suffix: str, position: int) -> str:
    return format_run_id(key, nominal_time, step_suffix(run_suffix, position))


def parent_id_of(run_id: str) -> str | None:
    """Returns the id of the run that a step belongs to, or None for any other id."""
    parts = parse_run_id(run_id) if "~s" in run_id else None
    step = split_step_suffix(parts.suffix) if parts else None
    return format_run_id(parts.key, parts.nominal_time, step[0]) if parts and step else None


def format_backfill_id(key: str, suffix: str) -> str:
    return f"{key}~{suffix}"


def key_of_id(identifier: str) -> str | None:
    """Returns the key of the schedule that a run's or a backfill's id belongs to."""
    match = _RUN_ID.fullmatch(identifier) or _BACKFILL_ID.fullmatch(identifier)
    return match[1] if match else None


# The runs of a burst share their second.
_format_second = lru_cache(maxsize=1024)(format_instant)


@lru_cache(maxsize=1024)
def _parse_second(text: str) -> int:
    return int(parse_instant(text))


def name_of(key: str) -> str:
    """Returns a schedule's name as people say it, without the default namespace."""
    return key.removeprefix(f"{DEFAULT_NAMESPACE}/")
