"""Imports the output of `temporal schedule describe -o json` as a schedule."""

import base64
import functools
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ...messages.amounts import written_duration
from ...messages.definition import Definition
from ...messages.durations import parse_duration
from ...messages.errors import Refusal, problems_of, quoted
from ...messages.instants import format_instant, parse_instant
from ...messages.limits import MAX_NAMESPACE_CHARACTERS
from ...messages.requests import read_overlap
from ...messages.scalars import count_reader, read_switch, read_text
from ...rules.times import timetable
from ..definition_reader import MAX_TRIES
from ..tables import expect_table, key_label
from .cron_field_writer import SCALES, field_text
from .imported import Imported, Table, one_or_list

_JSON_ENCODINGS = (b"json/plain", b"json/protobuf")
# They name Temporal's own machinery, and change nothing about when or what.
_MACHINERY = ("workflowId", "workflowTaskTimeout", "workflowIdReusePolicy")

_CLOCK_FIELDS = ("second", "minute", "hour")
_CRON_FIELDS = ("minute", "hour", "day_of_month", "month", "day_of_week")

_read_count = count_reader(0, 10**18)

Note = Callable[[str], None]
Value = TypeVar("Value")


class Message:
    """Reads a protobuf message's JSON, and remembers what was never read, so that nothing is lost silently.

    Keys may be in camelCase or snake_case. A missing field has its type's zero.
    """

    def __init__(self, value: object, path: str = "") -> None:
        self.path = path
        try:
            self._unread = {_squeezed(key): (key, item) for key, item in expect_table(value).items()}
        except Refusal as refusal:
            raise Refusal(f"{path}: {refusal}" if path else str(refusal)) from None
        self._parts: list[Message] = []

    def has(self, key: str) -> bool:
        return self._unread.get(_squeezed(key), (key, None))[1] is not None

    def take(self, key: str) -> Any:
        return self._unread.pop(_squeezed(key), (key, None))[1]

    def text(self, key: str) -> str:
        return self._read(key, read_text, "")

    def count(self, key: str) -> int:
        return self._read(key, _read_count, 0)

    def switch(self, key: str) -> bool:
        return self._read(key, read_switch, False)

    def seconds(self, key: str) -> float:
        return self._read(key, parse_duration, 0.0)

    def items(self, key: str) -> list[Any]:
        return self._read(key, lambda value: value if isinstance(value, list) else [value], [])

    def part(self, key: str) -> "Message":
        return self._add_part(key, self.take(key) or {})

    def parts(self, key: str) -> list["Message"]:
        return [self._add_part(key, item) for item in self.items(key)]

    def _add_part(self, key: str, value: object) -> "Message":
        self._parts.append(Message(value, self._path_of(key)))
        return self._parts[-1]

    def unread(self) -> Iterator[str]:
        """Yields the path of each field that is set and was never read, in this message and its parts."""
        for key, value in self._unread.values():
            if _is_set(value):
                yield self._path_of(key)
        for part in self._parts:
            yield from part.unread()

    def _read(self, key: str, read: Callable[[Any], Value], zero: Value) -> Value:
        value = self.take(key)
        with problems_of(self._path_of(key)):
            return zero if value is None else read(value)

    def _path_of(self, key: str) -> str:
        return f"{self.path}.{key_label(key)}" if self.path else key_label(key)


def _squeezed(key: str) -> str:
    return key.strip().replace("_", "").lower()


def _is_set(value: object) -> bool:
    return any(map(_is_set, value.values())) if isinstance(value, dict) else bool(value) and value != "0s"


def import_schedule(
    document: object, name: str | None, fallback_name: str | None, imported: Imported
) -> None:
    """Adds the schedule. The output seldom holds its id, so without either name it takes the workflow's."""
    described = Message(document)
    if not described.has("schedule"):
        raise Refusal('has no "schedule"; expected the output of `temporal schedule describe -o json`')
    stated_id, schedule = described.text("scheduleId"), described.part("schedule")
    workflow = schedule.part("action").part("startWorkflow")
    name = name or stated_id or fallback_name or workflow.text("workflowId")
    note = functools.partial(imported.note, name)
    state = _state_of(schedule.part("state"))
    table = {
        "description": state.pop("description"),
        **_times_of(schedule.part("spec"), note),
        **_policies_of(schedule.part("policies")),
        **state,
        **_action_of(workflow, note),
    }
    definition = imported.add(name, table)
    _compare_times(definition, Message(described.take("info") or {}, "info"), note)
    described.take("conflictToken")
    if unread := sorted(set(described.unread())):
        note(f"not carried over: {', '.join(unread)}")
    imported.note(None, "a start goes to a Dueline worker, whose task can do the work or start the workflow")


def _policies_of(policies: Message) -> Table:
    overlap, window = policies.text("overlapPolicy"), policies.seconds("catchupWindow")
    is_unset = not overlap or overlap.lower().endswith("unspecified")
    return {
        "overlap": None if is_unset else read_overlap(overlap),
        "catchup_window": written_duration(window) if window else None,
        "pause_on_failure": policies.switch("pauseOnFailure") or None,
    }


def _state_of(state: Message) -> Table:
    remaining = state.count("remainingActions")
    return {
        "description": state.text("notes") or None,
        "paused": state.switch("paused") or None,
        "remaining_actions": remaining if state.switch("limitedActions") else None,
    }


def _action_of(workflow: Message, note: Note) -> Table:
    queue, task = workflow.part("taskQueue"), workflow.part("workflowType").text("name")
    if not task:
        raise Refusal(f"{workflow.path}.workflowType.name: is missing")
    queue.take("kind")
    for key in _MACHINERY:
        workflow.take(key)
    whole, each_try = workflow.seconds("workflowExecutionTimeout"), workflow.seconds("workflowRunTimeout")
    retry = _retry_of(workflow.part("retryPolicy"), note) if workflow.has("retryPolicy") else None
    if whole and retry:
        note("workflowExecutionTimeout covered all tries together, and `timeout` covers each")
    limits = [seconds for seconds in (whole, each_try) if seconds]
    table: Table = {
        "queue": _queue_of(queue.text("name"), note),
        "task": task,
        "timeout": written_duration(min(limits)) if limits else None,
        "retry": retry,
    }
    try:
        return {**table, "input": _input_of(workflow.take("input"))}
    except Refusal as refusal:
        note(f"its input is not carried over, so it is paused: {refusal}")
        return {**table, "paused": True}


def _queue_of(task_queue: str, note: Note) -> str | None:
    queue = re.sub(r"[^A-Za-z0-9_.-]+", "-", task_queue)[:MAX_NAMESPACE_CHARACTERS]
    if queue != task_queue:
        note(f"the task queue {quoted(task_queue)} becomes {quoted(queue)}")
    return queue or None


def _retry_of(policy: Message, note: Note) -> Table | None:
    tries, backoff = policy.count("maximumAttempts"), policy.seconds("initialInterval") or 1.0
    max_backoff = policy.seconds("maximumInterval") or 100 * backoff
    factor = policy.take("backoffCoefficient")
    if tries == 1:
        return None
    if factor == 1:
        max_backoff = backoff
    elif factor not in (None, 0, 2):
        note(f"its back-off doubles, where backoffCoefficient was {quoted(factor)}")
    return {
        "tries": min(tries or MAX_TRIES, MAX_TRIES),
        "backoff": written_duration(backoff),
        "max_backoff": written_duration(max_backoff),
    }


def _input_of(written: object) -> Any:
    """Returns one argument as the input, and several as a list. Temporal's shorthand has them decoded."""
    if isinstance(written, list):
        return one_or_list([_decoded(item) if _is_payload(item) else item for item in written])
    return one_or_list([_decoded(payload) for payload in Message(written or {}, "input").items("payloads")])


def _is_payload(item: object) -> bool:
    return isinstance(item, dict) and item.keys() <= {"metadata", "data"} and "metadata" in item


def _decoded(item: object) -> Any:
    payload = Message(item, "payload")
    try:
        encoding = base64.b64decode(payload.part("metadata").text("encoding"))
        if encoding in _JSON_ENCODINGS:
            return json.loads(base64.b64decode(payload.text("data")))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"a payload cannot be decoded: {error}") from None
    if encoding != b"binary/null":
        raise Refusal(f"a payload has the encoding {quoted(encoding.decode(errors='replace'))}")
    return None


def _compare_times(definition: Definition, info: Message, note: Note) -> None:
    """Notes if the schedule misses one of the next times that Temporal lists, which include jitter."""
    table = timetable(definition.times)
    for written in info.items("futureActionTimes"):
        with problems_of("info.futureActionTimes"):
            expected = parse_instant(written)
        nominal = table.previous_before(math.floor(expected) + 1)
        if nominal is None or expected - nominal > definition.jitter_seconds:
            note(
                f"Temporal would fire at {format_instant(math.floor(expected))}, and this schedule would not"
            )
            return


def _times_of(spec: Message, note: Note) -> Table:
    """Turns Temporal's ScheduleSpec into the keys that say when a schedule is due."""
    structured = _structured_tables(spec.parts("structuredCalendar"), note)
    intervals = [_interval(part) for part in spec.parts("interval")]
    expressions = [*map(_expression, structured), *spec.items("cronString")]
    if len(intervals) > 1:
        expressions += [f"@every {every}/{offset or '0s'}" for every, offset in intervals]
    every, offset = intervals[0] if len(intervals) == 1 else (None, None)
    calendars = [_written_table(part) for part in spec.parts("calendar")]
    skipped = _structured_tables(spec.parts("excludeStructuredCalendar"), note)
    skipped += map(_written_table, spec.parts("excludeCalendar"))
    jitter = spec.seconds("jitter")
    return {
        "cron": one_or_list(expressions),
        "calendar": calendars or None,
        "dialect": "temporal" if expressions or calendars else None,
        "every": every,
        "offset": offset,
        "skip": [_without_stars(table) for table in skipped] or None,
        "timezone": spec.text("timezoneName") or None,
        "start": spec.text("startTime") or None,
        "end": spec.text("endTime") or None,
        "jitter": written_duration(jitter) if jitter else None,
    }


def _structured_tables(calendars: list[Message], note: Note) -> list[Table]:
    tables = []
    for calendar in calendars:
        calendar.take("comment")
        values = {field: _values(field, calendar.parts(field)) for field in SCALES}
        # No ranges mean any year, but no value of any other field.
        values["year"] = values["year"] or set(SCALES["year"])
        if empty := [field for field, its_values in values.items() if not its_values]:
            note(f"an entry of {calendar.path} has no {empty[0]}, so it matches no time and is left out")
        else:
            tables.append({field: field_text(field, its_values) for field, its_values in values.items()})
    return tables


def _values(field: str, ranges: list[Message]) -> set[int]:
    values: set[int] = set()
    scale = SCALES[field]
    for each in ranges:
        start, end, step = each.count("start"), each.count("end"), each.count("step")
        end = max(start, end)
        if start < scale[0] or end > (7 if field == "day_of_week" else scale[-1]):
            raise Refusal(f"{each.path}: expected {scale[0]} to {scale[-1]}, got {start} to {end}")
        values.update(range(start, end + 1, step or 1))
    return {value % 7 for value in values} if field == "day_of_week" else values


def _written_table(calendar: Message) -> Table:
    calendar.take("comment")
    written = {field: calendar.take(field) for field in SCALES}
    return {
        field: ("0" if field in _CLOCK_FIELDS else "*") if value in (None, "") else value
        for field, value in written.items()
    }


def _expression(table: Table) -> str:
    is_plain = (table["second"], table["year"]) == ("0", "*")
    return " ".join(table[field] for field in (_CRON_FIELDS if is_plain else SCALES))


def _without_stars(table: Table) -> Table:
    return {field: text for field, text in table.items() if text != "*"} or {"year": "*"}


def _interval(interval: Message) -> tuple[str, str | None]:
    every, phase = interval.seconds("interval"), interval.seconds("phase")
    if every < 1:
        raise Refusal(f"{interval.path}.interval: expected at least 1s")
    # Temporal, too, counts in whole seconds.
    return written_duration(int(every)), written_duration(int(phase)) if phase >= 1 else None
