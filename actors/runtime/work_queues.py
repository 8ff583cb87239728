"""Lets an actor's thread ask the broker about work queues."""

import asyncio
import time
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from ...broker import topology
from ...broker.transport import BrokerError, QueueDepth, Session

Result = TypeVar("Result")

_TIMEOUT_SECONDS = 10.0
# A declaration is trusted for this long. One queue may be named by thousands of puts or failed starts.
_TRUST_SECONDS = 1.0
_CELERY_TRUST_SECONDS = 60.0


class BrokerWorkQueues:
    def __init__(self, session: Session, loop: asyncio.AbstractEventLoop) -> None:
        self._session = session
        self._loop = loop
        self._declared: dict[str, float] = {}
        self._celery_linked_until = 0.0

    def declare(self, queue: str) -> None:
        if time.monotonic() >= self._declared.get(queue, 0.0):
            self._call(topology.declare_work_queue(self._session, queue))
            self._declared[queue] = time.monotonic() + _TRUST_SECONDS

    def link_celery(self) -> None:
        if time.monotonic() >= self._celery_linked_until:
            self._call(topology.link_celery(self._session))
            self._celery_linked_until = time.monotonic() + _CELERY_TRUST_SECONDS

    def is_empty(self, queue: str) -> bool:
        depth = self._call(self._session.depth(topology.work_queue(queue)))
        if depth is None:
            self.declare(queue)
        return depth is None or depth.ready == 0

    def depth(self, name: str) -> QueueDepth | None:
        """Returns the depth of any queue, given its full name, or None if there is no such queue."""
        return self._call(self._session.depth(name))

    def _call(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(_TIMEOUT_SECONDS)
        except (TimeoutError, CancelledError):
            raise BrokerError(f"the broker did not answer within {_TIMEOUT_SECONDS:g} s") from None
