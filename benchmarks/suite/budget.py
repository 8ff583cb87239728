"""Sharing the time among the measurements, and ending one that takes too long."""

import contextlib
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# However slow the machine, a set of measurements overruns its plan by no more than this.
MAX_OVERRUN_SECONDS = 240
_LIMIT_FACTOR = 2
_LIMIT_MARGIN_SECONDS = 45
# Cleaning up may hang too.
_AGAIN_SECONDS = 20


class Allowance(NamedTuple):
    # No further run begins that would end after this.
    seconds: float
    # A run that is still going after this is ended.
    limit_seconds: float


class OutOfTime(BaseException):
    """Not an `Exception`, which the peers' clients would catch and retry."""


def allowance(planned: Sequence[float], index: int, elapsed: float) -> Allowance:
    """Returns a measurement's share of what is left of the plan, so gains and losses carry over."""
    left = sum(planned) - elapsed
    limit = min(_LIMIT_FACTOR * planned[index] + _LIMIT_MARGIN_SECONDS, left + MAX_OVERRUN_SECONDS)
    share = left * planned[index] / sum(planned[index:])
    return Allowance(max(0.0, min(share, limit / _LIMIT_FACTOR)), max(0.0, limit))


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises `OutOfTime` in the main thread, wherever it is waiting."""
    if seconds <= 0:
        raise OutOfTime("no time was left for it")

    def interrupt(*_: object) -> None:
        raise OutOfTime(f"it was stopped at its time limit of {seconds:.0f} s")

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
