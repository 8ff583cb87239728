"""Schedules that fire every second, and waiting for what they cause."""

import math
import time
from collections.abc import Callable, Mapping

from dueline.sdk import Client, DuelineError

# Time enough to put the schedules and start a consumer before the first due time.
_LEAD_SECONDS = 3
_LEAD_SECONDS_EACH = 0.001
_STALL_SECONDS = 30


def put_all(client: Client, definitions: Mapping[str, Mapping[str, object]]) -> None:
    for result in client.put_schedules(definitions).values():
        if isinstance(result, DuelineError):
            raise result


def put_every_second(client: Client, count: int, seconds: int | None = None, **definition: object) -> int:
    """They all begin at the Unix time that is returned, and fire `seconds` times, or without end."""
    first = math.ceil(time.time() + _LEAD_SECONDS + count * _LEAD_SECONDS_EACH)
    bounds = {"start": first, "end": None if seconds is None else first + seconds - 1}
    put_all(client, {f"regular-{n}": {"every": "1s", **bounds, **definition} for n in range(count)})
    return first


def await_beginning(first_due_time: int) -> None:
    """Returns just before that time. Call it when all is set up."""
    spare_seconds = first_due_time - 0.1 - time.time()
    if spare_seconds < 0:
        raise SystemExit("Setting up ran into the first due time, which would spoil the figures.")
    time.sleep(spare_seconds)


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Returns whether it came true in that time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def await_count(count: Callable[[], float], wanted: int, poll_seconds: float = 0.2) -> bool:
    """Gives up only when the count has long stood still."""
    best, advanced = 0.0, time.monotonic()
    while (current := count()) < wanted:
        if current > best:
            best, advanced = current, time.monotonic()
        elif time.monotonic() - advanced > _STALL_SECONDS:
            return False
        time.sleep(poll_seconds)
    return True
