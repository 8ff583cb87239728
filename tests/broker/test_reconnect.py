"""The back-off loop, on a virtual clock."""

import asyncio
from types import SimpleNamespace

import pytest

from dueline.broker.reconnect import keep_trying


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, pauses=[])

    async def sleep(seconds):
        clock.pauses.append(seconds)

    monkeypatch.setattr("dueline.broker.reconnect.time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr("dueline.broker.reconnect.random", SimpleNamespace(uniform=lambda _, most: most))
    monkeypatch.setattr(asyncio, "sleep", sleep)
    return clock


def test_pauses_double_to_the_limit_and_start_over_after_an_attempt_that_lasted(clock):
    durations = [0, 0, 0, 0, 0, 60, 0]

    async def action():
        if not durations:
            return "done"
        clock.now += durations.pop(0)
        raise OSError

    assert asyncio.run(keep_trying(action, lambda _: True, 0.5)) == "done"
    assert clock.pauses == [0.1, 0.2, 0.4, 0.5, 0.5, 0.1, 0.2]


@pytest.mark.parametrize("last", [KeyError, asyncio.CancelledError])
def test_a_declined_error_and_a_cancellation_end_it(clock, last):
    errors = [OSError, last]

    async def action():
        raise errors.pop(0)

    with pytest.raises(last):
        asyncio.run(keep_trying(action, lambda error: not isinstance(error, KeyError), 1))
    assert clock.pauses == [0.1]
