"""Defines the context that a task is given, and the exceptions that it can raise."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from ..messages.limits import MAX_PROGRESS_BYTES
from ..messages.names import check_name
from ..messages.starts import Start
from ..messages.states import StopKind
from ..messages.values import pack_value
from .errors import checking_arguments

StepStatus = Literal["started", "succeeded", "failed"]


class TaskFailed(Exception):
    """Fails the run with this text and no traceback. With `retry=False`, no further try is made.

    With `retry_after`, the next try waits at least so many seconds.
    """

    def __init__(
        self, message: str, *, retry: bool = True, result: object = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = None if retry_after is None else float(retry_after)
        self.result = result


class Cancelled(BaseException):
    """Ends a run as cancelled. Like asyncio's CancelledError, it passes through `except Exception`."""

    def __init__(self, message: str = "", *, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class WorkerLink:
    """Joins a task to its worker across threads: reports and output go one way, stop requests the other."""

    def __init__(
        self,
        on_progress: Callable[[bytes | None], None],
        on_step: Callable[[str, StepStatus], None],
        on_output: Callable[[str], None] | None = None,
    ) -> None:
        self.on_progress = on_progress
        self.on_step = on_step
        self.on_output = on_output  # None if output is not kept
        self.stop_request: StopKind | None = None
        self._stopping: threading.Event | None = None  # made for the first task that sleeps
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def request_stop(self, kind: StopKind) -> None:
        """Asks the task to stop. Requests are repeated, so only the first of each kind interrupts it."""
        with self._lock:
            if self.stop_request in (kind, "terminate"):
                return
            self.stop_request = kind
            if self._stopping:
                self._stopping.set()
            if self._interrupt:
                self._interrupt()

    def wait_for_stop(self, seconds: float) -> None:
        with self._lock:
            if self.stop_request:
                return
            stopping = self._stopping = self._stopping or threading.Event()
        stopping.wait(seconds)

    def interrupt_with(self, interrupt: Callable[[], None]) -> None:
        with self._lock:
            self._interrupt = interrupt
            if self.stop_request:
                interrupt()


class Context(Start, frozen=True, kw_only=True):
    """Describes one try of one run to its task: the fields of its start, and ways to report and to stop."""

    _link: WorkerLink

    @property
    def cancelled(self) -> bool:
        """Whether the run has been asked to stop."""
        return self._link.stop_request is not None

    @property
    def stop_request(self) -> StopKind | None:
        """After "cancel" there is time to clean up. After "terminate" the next run may start at once."""
        return self._link.stop_request

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Sleeps in a plain task, but raises Cancelled as soon as the run is asked to stop."""
        self._link.wait_for_stop(seconds)
        self.raise_if_cancelled()

    def report_progress(self, progress: object) -> None:
        """Shows a value of up to 4 KiB in the run's record within about a second. It never blocks."""
        with checking_arguments():
            packed = pack_value(progress, "progress", MAX_PROGRESS_BYTES)
        self._link.on_progress(packed)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Reports a named part of the run, for its deadlines. It never blocks, so async tasks use it too."""
        with checking_arguments():
            check_name(name, "step")
        self._link.on_step(name, "started")
        try:
            yield
        except BaseException:
            self._link.on_step(name, "failed")
            raise
        self._link.on_step(name, "succeeded")


def output_writer(context: Context) -> Callable[[str], None] | None:
    """Returns the function that adds text to the try's log without blocking, or None if none is kept."""
    return context._link.on_output


def call_on_stop(context: Context, callback: Callable[[StopKind], None]) -> None:
    """Tells a plain task of each new stop request, on the worker's thread, which it must not block."""
    link = context._link
    link.interrupt_with(lambda: callback(link.stop_request or "cancel"))
