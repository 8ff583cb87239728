"""Offers `AsyncClient`'s commands to code that blocks, by running it on a thread."""

import functools
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from ...broker.transport import Transport
from ...messages.names import DEFAULT_NAMESPACE
from ..loops import LoopThread
from .async_client import DEFAULT_TIMEOUT_SECONDS, AsyncClient, client_address
from .endpoint import Endpoint

P = ParamSpec("P")
T = TypeVar("T")


class _Background(NamedTuple):
    client: AsyncClient
    thread: LoopThread
    process_id: int

    def wait_for(self, awaitable: Awaitable[T]) -> T:
        async def wait() -> T:
            return await awaitable

        future = self.thread.submit(wait())
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, the command must not go on being repeated


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        background = self._started()
        return background.wait_for(method(background.client, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncIterator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        background = self._started()
        items = method(background.client, *args, **kwargs)
        while (item := background.wait_for(anext(items, None))) is not None:
            yield item

    return iterate


class Client:
    """Sends commands to Dueline. Threads may share one. It connects at the first call, and as needed."""

    def __init__(
        self,
        broker: str | Transport | Endpoint | None = None,
        *,
        server: str | None = None,
        token: str | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._new_client = functools.partial(
            AsyncClient,
            client_address(broker, server, token),
            namespace=namespace,
            timeout_seconds=timeout_seconds,
        )
        self._background: _Background | None = None
        self._lock = threading.Lock()

    put_schedule = _blocking(AsyncClient.put_schedule)
    put_schedules = _blocking(AsyncClient.put_schedules)
    send_changes = _blocking(AsyncClient.send_changes)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    delete_schedule = _blocking(AsyncClient.delete_schedule)
    trigger = _blocking(AsyncClient.trigger)
    backfill = _blocking(AsyncClient.backfill)
    start_backfill = _blocking(AsyncClient.start_backfill)
    rerun = _blocking(AsyncClient.rerun)
    skip = _blocking(AsyncClient.skip)
    cancel_run = _blocking(AsyncClient.cancel_run)
    put_pool = _blocking(AsyncClient.put_pool)
    delete_pool = _blocking(AsyncClient.delete_pool)
    list_pools = _blocking(AsyncClient.list_pools)
    put_window = _blocking(AsyncClient.put_window)
    delete_window = _blocking(AsyncClient.delete_window)
    list_windows = _blocking(AsyncClient.list_windows)
    describe = _blocking(AsyncClient.describe)
    list_schedules = _blocking(AsyncClient.list_schedules)
    iter_schedules = _iterating(AsyncClient.iter_schedules)
    list_runs = _blocking(AsyncClient.list_runs)
    iter_runs = _iterating(AsyncClient.iter_runs)
    list_violations = _blocking(AsyncClient.list_violations)
    iter_violations = _iterating(AsyncClient.iter_violations)
    sla_report = _blocking(AsyncClient.sla_report)
    why = _blocking(AsyncClient.why)
    read_log = _blocking(AsyncClient.read_log)
    iter_log = _iterating(AsyncClient.iter_log)
    doctor = _blocking(AsyncClient.doctor)
    shards = _blocking(AsyncClient.shards)
    cluster = _blocking(AsyncClient.cluster)
    list_history = _blocking(AsyncClient.list_history)
    iter_history = _iterating(AsyncClient.iter_history)
    create_token = _blocking(AsyncClient.create_token)
    revoke_token = _blocking(AsyncClient.revoke_token)
    grant_user = _blocking(AsyncClient.grant_user)
    revoke_user = _blocking(AsyncClient.revoke_user)
    enforce_roles = _blocking(AsyncClient.enforce_roles)
    list_grants = _blocking(AsyncClient.list_grants)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            background, self._background = self._background, None
        if background and background.process_id == os.getpid():
            background.wait_for(background.client.close())
            background.thread.close()

    def _started(self) -> _Background:
        with self._lock:
            # A forked child inherits the object, but not its thread.
            if self._background is None or self._background.process_id != os.getpid():
                self._background = _Background(self._new_client(), LoopThread("dueline-client"), os.getpid())
            return self._background
