"""The one back-off loop for everything that has to outlast an outage."""

import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

T = TypeVar("T")


async def keep_trying(
    action: Callable[[], Awaitable[T]],
    should_retry: Callable[[Exception], bool],
    longest_seconds: float,
    first_seconds: float = 0.1,
) -> T:
    """Calls `action` until it returns, or raises an error that `should_retry` declines.

    The pause doubles up to `longest_seconds`, and is jittered so that a fleet does not come back all at once.
    It is short again after an attempt that outlasted the longest pause, such as a connection that was in use.
    """
    seconds = began = 0.0

    async def attempt() -> T:
        nonlocal began
        began = time.monotonic()
        return await action()

    def pause(_: tenacity.RetryCallState) -> float:
        nonlocal seconds
        has_lasted = time.monotonic() - began > longest_seconds
        seconds = first_seconds if has_lasted or not seconds else min(seconds * 2, longest_seconds)
        return seconds * random.uniform(0.5, 1.0)

    retry = tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and should_retry(error))
    return await tenacity.AsyncRetrying(retry=retry, wait=pause)(attempt)
