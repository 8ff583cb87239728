"""Turns the table that an author wrote into a `Definition`, and back."""

from collections.abc import Callable
from typing import Any, get_args

import msgpack
import msgspec

from ..messages.celery_tasks import DEFAULT_CELERY_QUEUE, definition_problems
from ..messages.codec import Encoding
from ..messages.definition import MIN_CATCHUP_WINDOW_SECONDS, Backend, Catchup, Definition, Overlap, Retry
from ..messages.durations import parse_duration
from ..messages.errors import ErrorCode, Refusal, collecting, located, problems_of, quoted
from ..messages.limits import MAX_NESTING, MAX_TABLE_KEYS
from ..messages.names import check_name, check_queue
from ..messages.protocols import CAPABILITIES, Protocol
from ..messages.requests import read_policy
from ..messages.scalars import count_reader, read_text, tidy, tidy_name
from ..messages.values import pack_value, unpack_value
from .keys import DURATION, TEXT, Key, count_from, map_of, name_of, one_of, switch_key, table_of, word_key
from .pool_reader import POOL_USER_KEYS
from .sla_reader import SLA_KEYS, read_sla
from .steps_reader import StepsReader
from .tables import expect_table, key_label, plain, read_keys, read_table
from .time_spec_reader import TIME_KEYS, build_time_spec
from .upstream_reader import UPSTREAM_KEYS, upstream_problems

MAX_SOURCE_BYTES = 128 * 1024
MAX_SOURCE_BYTES_WITH_STEPS = 512 * 1024
MAX_LABEL_CHARACTERS = 256
MAX_TRIES = 1_000_000
MAX_RUNNING = 1_000_000
MAX_REMAINING_ACTIONS = 10**15


def read_definition(table: object) -> Definition:
    """Reads a schedule's table, or refuses with all its problems. `check_times` judges the cron text."""
    problems: list[str] = []
    code: ErrorCode = "invalid"
    table = _definition_table(table)
    written = _plain_keys(table, problems)
    source = msgspec.msgpack.encode(written)
    if len(source) > (max_bytes := MAX_SOURCE_BYTES_WITH_STEPS if "steps" in written else MAX_SOURCE_BYTES):
        limit = f"{max_bytes // 1024} KiB"
        raise Refusal(f"definition: {len(source):,} bytes is over the limit of {limit}", code="too_large")

    values = read_keys(written, SCHEDULE_KEYS, problems)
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
    if "pool" in values and not capabilities.is_sent:
        problems.append(f'pool: cannot apply with protocol = "{protocol}", under which nothing is started')
    problems += upstream_problems(values, table, times)
    if "steps" in values:
        if "task" in values:
            problems.append("task: cannot apply with steps, each of which has a task of its own")
        with collecting(problems, "steps"):
            _STEPS.build(values, table)
    elif capabilities.uses_celery_messages and table.get("steps") is None:
        problems += definition_problems(values, table)
        values.setdefault("queue", DEFAULT_CELERY_QUEUE)
    try:
        packed_input = read_input(table.get("input"))
    except Refusal as refusal:
        problems += refusal.problems
        code = refusal.code
    if problems:
        raise Refusal(*problems, code=code)
    fields = {_FIELD_NAMES[key]: value for key, value in values.items() if key in _FIELD_NAMES}
    return Definition(times=times, input=packed_input, source=source, **fields)


def write_definition(definition: Definition) -> dict[str, Any]:
    """Returns the table as its author wrote it."""
    table: dict[str, Any] = unpack_value(definition.source) or {}
    if definition.input is not None:
        table["input"] = unpack_value(definition.input)
    for name, step in definition.steps.items():
        if step.input is not None:
            table["steps"][name]["input"] = unpack_value(step.input)
    return table


def read_input(value: object) -> bytes | None:
    return pack_value(_sorted_maps(value), "input")


class DefinitionCache:
    """Reads the definitions of one list of puts, which often differ only in their input.

    `check` sees each definition that is read in full, and may raise Refusal. It must ignore the input.
    """

    def __init__(self, check: Callable[[Definition], None]) -> None:
        self._check = check
        self._without_input: dict[bytes, Definition] = {}

    def read(self, table: dict[str, object]) -> Definition:
        """Returns what `read_definition` would, for a table that came in a message."""
        rest = {key: value for key, value in table.items() if key != "input"} if "input" in table else table
        try:
            packed = msgspec.msgpack.encode(rest)
        except (TypeError, ValueError, OverflowError, RecursionError):
            return self._read_in_full(table)
        cached = self._without_input.get(packed)
        if cached is not None and rest is table:
            return cached
        # Celery has rules of its own for an input.
        if cached is not None and not (cached.steps or cached.capabilities.uses_celery_messages):
            try:
                return msgspec.structs.replace(cached, input=read_input(table["input"]))
            except Refusal:
                pass  # the full reading says what is wrong
        definition = self._read_in_full(table)
        self._without_input[packed] = msgspec.structs.replace(definition, input=None)
        return definition

    def _read_in_full(self, table: dict[str, object]) -> Definition:
        definition = read_definition(table)
        self._check(definition)
        return definition


def _definition_table(table: object) -> dict[Any, Any]:
    with problems_of("definition"):
        table = expect_table(table)
    if len(table) > MAX_TABLE_KEYS:
        raise Refusal(f"definition: {len(table):,} keys is over the limit of {MAX_TABLE_KEYS}")
    return table


def _plain_keys(table: dict[Any, Any], problems: list[str]) -> dict[str, Any]:
    """Returns the table as `source` keeps it. Readers see only this, so reading it again gives the same."""
    written = {}
    for key, value in table.items():
        if not isinstance(key, str):
            problems.append(f"definition: the keys of a table must be text, got {quoted(key)}")
        elif value is not None and key != "input":
            try:
                kept = _STEPS.as_written(value) if key == "steps" else plain(value)
                written[key if key in SCHEDULE_KEYS else plain(key)] = kept
            except Refusal as refusal:
                problems += located(key_label(key), refusal)
    return written


def _sorted_maps(value: object, depth: int = 1) -> object:
    """Sorts the keys of maps. Some languages write them in a new order each time, which is not an edit."""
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
    given = read_table(value, _RETRY_KEYS)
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


def read_queue(value: object) -> str:
    return check_queue(tidy(read_text(value)))


def _read_task_name(value: object) -> str:
    return check_name(tidy_name(read_text(value)), "task")


def _read_catchup_window(value: object) -> float:
    return max(parse_duration(value), MIN_CATCHUP_WINDOW_SECONDS)


def _count_key(lowest: int, highest: int, help: str) -> Key:
    return Key(count_reader(lowest, highest), count_from(lowest), help)


QUEUE_NAME = name_of("A-Za-z0-9_.-")

_RETRY_KEYS = {
    "tries": _count_key(1, MAX_TRIES, "How many tries in all. Default: 1."),
    "backoff": Key(
        parse_duration, DURATION, "The wait before the second try. It doubles each time. Default: 1s."
    ),
    "max_backoff": Key(parse_duration, DURATION, "The longest wait between tries. Default: 60s."),
}

# Each of these fills one field of `Definition`.
_FIELD_KEYS = {
    "jitter": Key(parse_duration, DURATION, "The longest delay added to a nominal time.", "jitter_seconds"),
    "queue": Key(read_queue, QUEUE_NAME, 'Which workers get the start. Default: "default".'),
    "task": Key(_read_task_name, TEXT, "What they run. Default: the schedule's name."),
    "protocol": word_key(Protocol, "How runs are started and reported. Default: dueline."),
    "encoding": word_key(Encoding, "Of start messages. Default: msgpack."),
    "overlap": Key(
        read_policy,
        one_of(get_args(Overlap), optional_prefix="schedule_overlap_policy_"),
        "What a start does while another run is open. Default: skip.",
    ),
    "max_running": _count_key(1, MAX_RUNNING, "With allow_all, starts beyond this many are deferred."),
    "catchup_window": Key(
        _read_catchup_window,
        DURATION,
        "How late a run may still start. Default: 365d.",
        "catchup_window_seconds",
    ),
    "catchup": word_key(
        Catchup,
        "After an outage: all late times meet `overlap`, only the latest does, or each one runs in turn. "
        "Default: all.",
    ),
    "timeout": Key(_read_time_limit, DURATION, "The longest try.", "timeout_seconds"),
    "heartbeat_timeout": Key(
        _read_time_limit,
        DURATION,
        "The longest silence of a worker that has claimed. Default: 60s.",
        "heartbeat_timeout_seconds",
    ),
    "claims": switch_key("Every worker of the queue claims its starts."),
    "retry": Key(
        _read_retry, table_of(_RETRY_KEYS), "Further tries after one that failed, timed out or was lost."
    ),
    **UPSTREAM_KEYS,
    **POOL_USER_KEYS,
    "pause_on_failure": switch_key("Pause when a run's last try fails, times out or is lost."),
    "paused": switch_key("Pauses or resumes. If omitted, an edit leaves a pause as it is."),
    "remaining_actions": _count_key(0, MAX_REMAINING_ACTIONS, "How many more automatic runs may start."),
    "backend": word_key(Backend, "v1 has the older buffer rules. Default: v2."),
    "labels": Key(_read_labels, map_of(TEXT), "Names and text, for filtering."),
    "description": Key(read_text, TEXT, "Text for people."),
    "sla": Key(read_sla, table_of(SLA_KEYS), "Deadlines. A missed one raises an alarm."),
}
_INPUT_KEY = Key(read_input, {}, "Any value, passed to the task.")
_STEPS = StepsReader({**_FIELD_KEYS, "input": _INPUT_KEY})
_FIELD_KEYS["steps"] = Key(
    _STEPS.read, _STEPS.schema, "The tasks of one run, each with those that it follows."
)
_FIELD_NAMES = {name: key.field or name for name, key in _FIELD_KEYS.items()}

SCHEDULE_KEYS = {**TIME_KEYS, **_FIELD_KEYS, "input": _INPUT_KEY}
