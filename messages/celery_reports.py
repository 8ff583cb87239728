"""Translates what Celery's workers say, in events and in rpc results, into Dueline's events."""

import json
from typing import Any

from .celery_tasks import TASK_ID_PREFIX, parse_task_id
from .codec import decode_request, encoding_of
from .errors import Refusal
from .events import Event
from .internal import Expired
from .requests import read_event

Fields = dict[str, Any]

_MARK = TASK_ID_PREFIX.encode()
_EXPIRED = "expired"


def read_reports(body: bytes, content_type: str | None, now: float) -> list[Event | Expired]:
    """Returns the events of Dueline's tasks in a message. Refuses one that names some and is unreadable."""
    if _MARK not in body:
        return []
    decoded = _decode(body, content_type)
    reports = decoded if isinstance(decoded, list) else [decoded]
    events = (_translate(report, now) for report in reports if isinstance(report, dict))
    return [event for event in events if event is not None]


def _decode(body: bytes, content_type: str | None) -> object:
    """Decodes JSON or msgpack, and nothing else. Loading a pickle would run whatever it holds."""
    if encoding_of(content_type) == "msgpack":
        return decode_request(body, "msgpack", len(body))
    try:
        return json.loads(body)  # unlike Dueline's own messages, Celery's may hold NaN
    except (ValueError, RecursionError) as error:
        raise Refusal(f"body: is not valid JSON: {error}") from None


def _translate(report: Fields, now: float) -> Event | Expired | None:
    is_result = "task_id" in report
    ours = parse_task_id(report.get("task_id" if is_result else "uuid"))
    fields = ours and (_of_result(report) if is_result else _of_event(report))
    if not ours or not fields:
        return None
    run_id, try_number = ours
    if fields["type"] == _EXPIRED:
        return Expired(run_id=run_id, try_number=try_number, time=now) if run_id.isprintable() else None
    try:
        return read_event({**fields, "run_id": run_id, "try_number": try_number}, now).event
    except Refusal:
        return None  # the id only looks like a run's


def _of_event(event: Fields) -> Fields | None:
    """Translates an event, but not `task-retried`: Celery's retries keep the id, and so are one try."""
    time, runtime = _seconds(event.get("timestamp")), _seconds(event.get("runtime"))
    common = {"time": time, "worker": event.get("hostname")}
    match event.get("type"):
        case "task-started":
            return {**common, "type": "started"}
        case "task-succeeded":
            start_time = None if time is None or runtime is None else _seconds(time - runtime)
            return _completed("succeeded", **common, result=event.get("result"), start_time=start_time)
        case "task-failed":
            return _completed("failed", **common, error=event.get("exception"))
        case "task-revoked" if event.get("expired"):
            return {"type": _EXPIRED}
        case "task-revoked":
            return _completed("terminated" if event.get("terminated") else "cancelled", **common)
    return None


def _of_result(message: Fields) -> Fields | None:
    result = message.get("result")
    details = result if isinstance(result, dict) else {}
    match message.get("status"):
        case "STARTED":
            return {"type": "started", "worker": details.get("hostname")}
        case "SUCCESS":
            return _completed("succeeded", result=result)
        case "FAILURE":
            return _completed("failed", error=_exception_text(details) or result)
        case "REVOKED" if _exception_arguments(details) == ["expired"]:
            return {"type": _EXPIRED}
        case "REVOKED":
            was_running = _exception_arguments(details) == ["terminated"]
            return _completed("terminated" if was_running else "cancelled")
    return None


def _completed(status: str, **fields: object) -> Fields:
    return {"type": "completed", "status": status, **fields}


def _exception_arguments(exception: Fields) -> list[object]:
    message = exception.get("exc_message", [])
    return message if isinstance(message, list) else [message]


def _exception_text(exception: Fields) -> str | None:
    """Returns an exception as Python shows it, which is what an event would have said."""
    if "exc_type" not in exception:
        return None
    return f"{exception['exc_type']}({', '.join(map(repr, _exception_arguments(exception)))})"


def _seconds(value: object) -> float | None:
    """Returns None for a time that makes no sense, which must not cost a run its completion."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**40:
        return value
    return None
