"""A JSON Schema of schedule files, for editors. It knows their keys, types and words."""

from typing import Any, get_args

from ..messages.codec import Encoding
from ..messages.definition import Backend, Catchup, Dialect, Overlap
from ..messages.protocols import Protocol
from .calendar_reader import MAX_CYCLE_DAYS, MAX_CYCLE_WEEKS

Schema = dict[str, Any]

# The newest draft that the common TOML editors understand.
_DRAFT = "http://json-schema.org/draft-07/schema#"

_TEXT: Schema = {"type": "string"}
_TIME: Schema = {"type": ["string", "number"]}
_DURATION: Schema = {"type": ["string", "number"], "minimum": 0, "pattern": "[0-9]"}
_ARGUMENT: Schema = {"type": ["string", "integer"]}
_TABLE: Schema = {"$ref": "#/definitions/calendar"}


def schedule_file_schema() -> Schema:
    keys = {
        "$schema": ("Where an editor finds this schema.", _TEXT),
        "namespace": ('Groups the file\'s schedules. Default: "default".', _matching("A-Za-z0-9_-")),
        "schedules": (
            "The schedules, by name.",
            _map_of(_table(_time_keys() | _run_keys() | _policy_keys())),
        ),
        "tasks": ("The commands that a worker may run, by name.", _map_of(_task())),
    }
    return {
        "$schema": _DRAFT,
        "title": "Dueline schedule file",
        **_table(keys),
        "definitions": {"calendar": _calendar()},
    }


def _time_keys() -> dict[str, tuple[str, Schema]]:
    return {
        "cron": ('A cron expression such as "30 23 * * Mon-Fri", or a list.', _one_or_list(_TEXT)),
        "dialect": ("Whose rules cron expressions follow. Default: cron.", _word(get_args(Dialect))),
        "every": ('An even interval such as "15m", counted from 1970 in UTC.', _DURATION),
        "offset": ("Shifts the times of `every` later.", _DURATION),
        "calendar": (
            "Tables whose fields must all match. The time is 00:00:00 if omitted.",
            _one_or_list(_TABLE),
        ),
        "at": ("One time or a list, each firing once.", _one_or_list(_TIME)),
        "skip": ("Dates to leave out, or tables like those of `calendar`.", _one_or_list(_TEXT, _TABLE)),
        "holidays": (
            'Days to leave out: codes such as "US", "DE-BY" or "NYSE", and dates.',
            _one_or_list(_TEXT),
        ),
        "timezone": ('An IANA zone such as "Europe/Berlin". Default: UTC.', _TEXT),
        "start": ("Nothing is due before this time.", _TIME),
        "end": ("Nothing is due after this time. A date includes its whole day.", _TIME),
        "jitter": ("The longest delay added to a nominal time.", _DURATION),
    }


def _run_keys() -> dict[str, tuple[str, Schema]]:
    return {
        "queue": ('Which workers get the start. Default: "default".', _matching("A-Za-z0-9_.-")),
        "task": ("What they run. Default: the schedule's name.", _TEXT),
        "input": ("Any value, passed to the task.", {}),
        "protocol": ("How runs are started and reported. Default: dueline.", _word(get_args(Protocol))),
        "encoding": ("Of start messages. Default: msgpack.", _word(get_args(Encoding))),
        "labels": ("Names and text, for filtering.", _map_of(_TEXT)),
        "description": ("Text for people.", _TEXT),
    }


def _policy_keys() -> dict[str, tuple[str, Schema]]:
    overlap = _word(get_args(Overlap), optional_prefix="schedule_overlap_policy_")
    retry = {
        "tries": ("How many tries in all. Default: 1.", _count(1)),
        "backoff": ("The wait before the second try. It doubles each time. Default: 1s.", _DURATION),
        "max_backoff": ("The longest wait between tries. Default: 60s.", _DURATION),
    }
    deadlines = {
        "expected_start_time": ('It must have started by then: "08:00", "08:00+1d" or "+15m".', _TEXT),
        "expected_end_time": ('It must have succeeded by then: "08:00", "08:00+1d" or "+15m".', _TEXT),
    }
    steps = {"steps": ("The deadlines of named steps.", _map_of(_table(deadlines)))}
    return {
        "overlap": ("What a start does while another run is open. Default: skip.", overlap),
        "max_running": ("With allow_all, starts beyond this many are deferred.", _count(1)),
        "catchup_window": ("How late a run may still start. Default: 365d.", _DURATION),
        "catchup": (
            "After an outage: all late times meet `overlap`, only the latest does, or each one runs in turn. "
            "Default: all.",
            _word(get_args(Catchup)),
        ),
        "timeout": ("The longest try.", _DURATION),
        "heartbeat_timeout": ("The longest silence of a worker that has claimed. Default: 60s.", _DURATION),
        "claims": ("Every worker of the queue claims its starts.", _switch()),
        "retry": ("Further tries after one that failed, timed out or was lost.", _table(retry)),
        "pause_on_failure": ("Pause when a run's last try fails, times out or is lost.", _switch()),
        "paused": ("Pauses or resumes. If omitted, an edit leaves a pause as it is.", _switch()),
        "remaining_actions": ("How many more automatic runs may start.", _count(0)),
        "backend": ("v1 has the older buffer rules. Default: v2.", _word(get_args(Backend))),
        "sla": ("Deadlines, whose breach raises an alarm.", _table(deadlines | steps)),
    }


def _calendar() -> Schema:
    field = _one_or_list(_ARGUMENT)
    keys = {
        "second": ('0 to 59, or text as in cron, such as "*/15".', field),
        "minute": ('0 to 59, or text as in cron, such as "*/15".', field),
        "hour": ('0 to 23, or text as in cron, such as "9-17".', field),
        "day_of_month": ('1 to 31, or text as in cron, such as "L" for the last.', field),
        "month": ('1 to 12 or a name, or text as in cron, such as "Nov-Feb".', field),
        "day_of_week": ('A name, or 0 to 7 from Sunday, or text as in cron, such as "Mon-Fri".', field),
        "year": ("1970 to 2100, or text as in cron.", field),
        "business_day": ('A place among the month\'s business days: 1, "last", -2, "1-5" or "*".', field),
        "every_days": ("Every so many local days, counted from `from`.", _count(1, MAX_CYCLE_DAYS)),
        "every_weeks": ("Every so many weeks, counted from `from`.", _count(1, MAX_CYCLE_WEEKS)),
        "from": ("The first date of `every_days` or `every_weeks`.", _TEXT),
    }
    return _table(keys)


def _task() -> Schema:
    command = {"type": ["string", "array"], "items": _ARGUMENT, "minItems": 1}
    keys = {
        "command": ("A list is run directly, and a string through the shell.", command),
        "cwd": ("The working directory. Default: the file's folder.", _ARGUMENT),
        "env": ("Extra environment variables.", _map_of(_or_null(_ARGUMENT))),
        "queue": ("The queue from which the worker takes this task's starts.", _matching("A-Za-z0-9_.-")),
    }
    return _table(keys) | {"required": ["command"]}


def _table(keys: dict[str, tuple[str, Schema]]) -> Schema:
    properties = {key: {"description": about, **_or_null(form)} for key, (about, form) in keys.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _or_null(form: Schema) -> Schema:
    """In JSON, a null is an omitted key."""
    if "anyOf" in form:
        return {"anyOf": [*form["anyOf"], {"type": "null"}]}
    if "type" in form:
        return form | {"type": [*([form["type"]] if isinstance(form["type"], str) else form["type"]), "null"]}
    return form


def _map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _one_or_list(*forms: Schema) -> Schema:
    return {"anyOf": [*forms, {"type": "array", "items": {"anyOf": list(forms)} if forms[1:] else forms[0]}]}


def _matching(characters: str) -> Schema:
    return {"type": "string", "pattern": rf"^\s*[{characters}]{{1,64}}\s*$"}


def _count(lowest: int, highest: int | None = None) -> Schema:
    form = {"type": ["integer", "string"], "pattern": r"^\s*[0-9]+\s*$", "minimum": lowest}
    return form if highest is None else form | {"maximum": highest}


def _switch() -> Schema:
    return {"type": ["boolean", "string"], "pattern": _any_spelling(("true", "false"))}


def _word(words: tuple[str, ...], optional_prefix: str = "") -> Schema:
    """Editors offer what `enum` lists, and the pattern lets the other spellings pass."""
    return {
        "anyOf": [{"enum": list(words)}, {"type": "string", "pattern": _any_spelling(words, optional_prefix)}]
    }


def _any_spelling(words: tuple[str, ...], optional_prefix: str = "") -> str:
    """JSON Schema's patterns have no flag for ignoring case."""

    def loosely(word: str) -> str:
        return "".join(
            "[ _.-]?" if each == "_" else f"[{each.upper()}{each}]" if each.isalpha() else each
            for each in word
        )

    prefix = f"({loosely(optional_prefix)})?" if optional_prefix else ""
    return rf"^\s*{prefix}({'|'.join(map(loosely, words))})\s*$"
