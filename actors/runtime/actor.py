"""Runs a handler on a thread of its own, as a pykka actor."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import pykka

from .handler import Arrival, Effect, Handler


class TurnOutcome(NamedTuple):
    effects: list[Effect]
    wake_time: float


class Turn(NamedTuple):
    arrivals: Sequence[Arrival]
    # Not pykka's own future, which cannot be awaited without blocking the event loop.
    outcome: Future[TurnOutcome]
    # The handler is told no earlier time than this.
    time: float = -math.inf


class HandlerActor(pykka.ThreadingActor):
    # A thread stuck in a store that hangs must not keep the process from ending.
    use_daemon_thread = True

    def __init__(self, handler: Handler, clock: Callable[[], float]) -> None:
        super().__init__()
        self._handler = handler
        self._clock = clock

    def on_receive(self, message: Turn) -> None:
        if not message.outcome.set_running_or_notify_cancel():
            return
        try:
            effects = self._handler.take_turn(message.arrivals, max(self._clock(), message.time))
            message.outcome.set_result(TurnOutcome(effects, self._handler.wake_time()))
        except BaseException as error:
            # Its memory may be ahead of the store, so it ends here. Left to pykka, a BaseException
            # would end every actor in the process.
            self.stop()
            message.outcome.set_exception(
                error if isinstance(error, Exception) else RuntimeError(repr(error))
            )
