"""Defines `Worker`: its tasks, its settings, and the ways to start and stop it."""

import asyncio
import inspect
import os
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import TypeVar, overload

import uvloop

from ...broker.transport import Transport
from ...messages.limits import MAX_ID_BYTES
from ...messages.names import check_name, check_queue
from ..connection import log, transport_for
from ..errors import checking_arguments
from ..logs.sender import LogSender
from ..loops import LoopThread, post
from .execution import Task
from .runtime import Runtime, WorkerStatus
from .slots import MAX_AHEAD

AnyTask = TypeVar("AnyTask", bound=Task)


class Worker:
    """Runs tasks for the starts of some queues. Its settings are attributes, read when it starts serving."""

    def __init__(
        self,
        broker: str | Transport | None = None,
        *,
        queues: str | Sequence[str] = "default",
        concurrency: int = 10,
        drain_seconds: float = 25.0,
        name: str | None = None,
        send_logs: bool = True,
        claim_ahead: int = MAX_AHEAD,
    ) -> None:
        self.broker = broker
        self.queues = [queues] if isinstance(queues, str) else list(queues)
        self.concurrency = concurrency
        self.drain_seconds = drain_seconds
        self.name = name
        self.send_logs = send_logs
        self.claim_ahead = claim_ahead
        self.tasks: dict[str, Task] = {}
        self._serving: tuple[asyncio.AbstractEventLoop, Runtime] | None = None
        self._stopping = self._cancelling = False

    @overload
    def task(self, name: AnyTask, /) -> AnyTask: ...

    @overload
    def task(self, name: str | None = None) -> Callable[[AnyTask], AnyTask]: ...

    def task(self, name: Task | str | None = None) -> object:
        """Registers a function of one `Context`: `@worker.task`, or `@worker.task("a-name")`."""
        if callable(name):
            return self._register(name, None)
        return lambda function: self._register(function, name)

    def run(self) -> None:
        """Serves until a signal comes. SIGTERM drains; SIGINT, or a second signal, cancels."""
        uvloop.run(self.serve_until_signalled())

    async def serve(self, *, share_loop: bool = False) -> None:
        """Serves until `stop` is called. Cancelling it is like `stop(cancel=True)`.

        Async tasks get an event loop of their own, so that one that blocks cannot silence the heartbeats.
        With `share_loop` they run on this one, where they can use its connections and must not block.
        """
        if self._serving:
            raise RuntimeError("this worker is serving already")
        self._check_settings()
        transport = transport_for(self.broker)
        loop = asyncio.get_running_loop()
        thread = None if share_loop else LoopThread("dueline-tasks")
        name = self.name or f"{socket.gethostname()}:{os.getpid()}"
        queues = list(dict.fromkeys(self.queues))
        task_loop = thread.loop if thread else loop
        logs = LogSender(transport, lambda text: log.warning("%s", text)) if self.send_logs else None
        runtime = Runtime(
            transport, self.tasks, queues, self.concurrency, self.claim_ahead, name, task_loop, logs
        )
        self._serving = (loop, runtime)
        try:
            if self._stopping:
                runtime.stop(self._cancelling)
            async with logs or nullcontext():
                await runtime.serve(self.drain_seconds)
        finally:
            self._serving = None
            self._stopping = self._cancelling = False
            if thread:
                await asyncio.to_thread(thread.close)

    def stop(self, *, cancel: bool = False) -> None:
        """Takes no more starts, and cancels the runs that are left after `drain_seconds`, or at once.

        It returns without waiting, and any thread may call it. `serve` returns when all is reported.
        """
        self._stopping = True
        self._cancelling |= cancel
        if serving := self._serving:
            loop, runtime = serving
            post(loop, runtime.stop, cancel)

    def status(self) -> WorkerStatus:
        """Says whether it can take starts, and counts its tries. Any thread may call it."""
        serving = self._serving
        return serving[1].status() if serving else WorkerStatus("it is not serving")

    async def serve_until_signalled(self) -> None:
        """Does as `run`, on a loop that is running already."""
        loop = asyncio.get_running_loop()
        # Only the main thread gets signals, and on Windows Ctrl-C cancels `serve` instead.
        with suppress(NotImplementedError, RuntimeError, ValueError):
            loop.add_signal_handler(signal.SIGINT, lambda: self.stop(cancel=True))
            loop.add_signal_handler(signal.SIGTERM, lambda: self.stop(cancel=self._stopping))
        await self.serve()

    def _replace_tasks(self, tasks: dict[str, Task], queues: list[str]) -> None:
        """Gives later runs other tasks and queues. It must be called on the loop that serves."""
        self.tasks.clear()
        self.tasks.update(tasks)
        self.queues = queues
        if self._serving:
            self._serving[1].set_queues(list(dict.fromkeys(queues)))

    def _register(self, function: Task, name: str | None) -> Task:
        with checking_arguments():
            name = check_name(getattr(function, "__name__", None) if name is None else name, "task")
        if name in self.tasks:
            raise ValueError(f'task: "{name}" is registered already')
        try:
            inspect.signature(function, follow_wrapped=False).bind(None)
        except TypeError:
            raise TypeError(f'task: "{name}" must take one argument, the run\'s Context') from None
        self.tasks[name] = function
        return function

    def _check_settings(self) -> None:
        if not self.tasks:
            raise ValueError("the worker has no tasks; register one with @worker.task")
        if not self.queues:
            raise ValueError("queues: expected at least one")
        if self.concurrency < 1:
            raise ValueError(f"concurrency: expected at least 1, got {self.concurrency}")
        if self.claim_ahead < 0:
            raise ValueError(f"claim_ahead: expected at least 0, got {self.claim_ahead}")
        if self.name and not (self.name.isprintable() and len(self.name.encode()) <= MAX_ID_BYTES):
            raise ValueError(f"name: expected up to {MAX_ID_BYTES} bytes of printable text")
        with checking_arguments():
            for queue in self.queues:
                check_queue(queue)
