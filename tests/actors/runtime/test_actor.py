"""pykka ends every actor of the process when one raises a BaseException."""

import asyncio
import math
import time
from concurrent.futures import Future

import pytest

from dueline.actors.runtime.supervisor import HandlerActor, Turn


class Handler:
    def __init__(self, error=None):
        self._error = error

    def take_turn(self, arrivals, now):
        if self._error:
            raise self._error
        return []

    def wake_time(self):
        return math.inf


def take_turn(actor):
    outcome = Future()
    actor.tell(Turn([], outcome))
    return outcome.result(60)


def test_a_base_exception_ends_only_its_own_actor():
    bystander = HandlerActor.start(Handler(), time.time)
    failing = HandlerActor.start(Handler(asyncio.CancelledError()), time.time)
    try:
        with pytest.raises(RuntimeError, match="CancelledError"):
            take_turn(failing)
        assert failing.actor_stopped.wait(60)
        assert take_turn(bystander).effects == []
    finally:
        bystander.stop()
