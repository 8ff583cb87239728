"""Calls a task away from the worker's own loop, and turns however it ends into an outcome."""

import asyncio
import functools
import inspect
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from ...messages.errors import Refusal
from ...messages.limits import MAX_TEXT_CHARACTERS
from ...messages.starts import Start
from ...messages.states import Status, StopKind
from ...messages.values import pack_value
from ..context import Cancelled, Context, TaskFailed, WorkerLink
from ..logs.capture import LogCapture
from ..loops import post
from .threads import run_on_thread

Task = Callable[[Context], object]

_MAX_HEADLINE_CHARACTERS = 2_000


class Outcome(msgspec.Struct, frozen=True, gc=False):
    status: Status
    result: bytes | None = None  # packed
    error: str | None = None
    retryable: bool = True
    retry_after: float | None = None


_SUCCESS = Outcome("succeeded")


def launch(
    task: Task,
    start: Start,
    link: WorkerLink,
    loop: asyncio.AbstractEventLoop,
    done: Callable[[Outcome], None],
    begun: Callable[[], None] = lambda: None,
) -> None:
    """Runs an async task on `loop`, and a plain one on a thread to itself. Both callbacks come from there."""
    execution = _Execution(
        task, Context(**msgspec.structs.asdict(start), _link=link), link, loop, done, begun
    )
    if inspect.iscoroutinefunction(task):
        asyncio.run_coroutine_threadsafe(execution.await_task(execution.begin), loop)
        return
    try:
        run_on_thread(execution.call_task, f"dueline-task {start.run_id}")
    except RuntimeError as error:
        done(Outcome("failed", error=f"the worker could not start a thread: {error}"))


class _Execution(msgspec.Struct):
    task: Task
    context: Context
    link: WorkerLink
    loop: asyncio.AbstractEventLoop
    done: Callable[[Outcome], None]
    begun: Callable[[], None]

    def begin(self) -> Any:
        self.begun()
        return self.task(self.context)

    def call_task(self) -> None:
        try:
            with LogCapture(self.task, self.link.on_output):
                result = self.begin()
            if inspect.isawaitable(result):  # an async function behind a plain decorator
                asyncio.run_coroutine_threadsafe(self.await_task(lambda: result), self.loop)
                return
            outcome = _with_result(_SUCCESS, result)
        except BaseException as error:
            outcome = _outcome_of(error, self.link)
        self.done(outcome)

    async def await_task(self, begin: Callable[[], Awaitable[object]]) -> None:
        this = asyncio.current_task()
        assert this is not None
        self.link.interrupt_with(functools.partial(post, self.loop, this.cancel))
        try:
            with LogCapture(self.task, self.link.on_output):
                result = await begin()
            outcome = _with_result(_SUCCESS, result)
        except BaseException as error:
            outcome = _outcome_of(error, self.link)
        self.done(outcome)


def stopped_status(request: StopKind | None) -> Status:
    return "terminated" if request == "terminate" else "cancelled"


def error_text(text: str) -> str:
    """Returns text that any encoding can carry, within the protocol's limit."""
    return text.encode(errors="backslashreplace").decode()[:MAX_TEXT_CHARACTERS]


def _outcome_of(error: BaseException, link: WorkerLink) -> Outcome:
    if isinstance(error, Cancelled):
        stopped = Outcome(stopped_status(link.stop_request), error=error_text(str(error)) or None)
        return _with_result(stopped, error.result)
    if isinstance(error, asyncio.CancelledError) and link.stop_request:
        return Outcome(stopped_status(link.stop_request))
    # Stopping often breaks what a task was doing. That is no reason to retry it, or to pause its schedule.
    status = stopped_status(link.stop_request) if link.stop_request else "failed"
    if isinstance(error, TaskFailed):
        failure = Outcome(status, None, error_text(str(error)), error.retry, error.retry_after)
        return _with_result(failure, error.result)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next  # the traceback begins in the task
    trace = "".join(traceback.format_exception(type(error), error, frames))
    if link.on_output:
        link.on_output(trace)
    return Outcome(status, error=_described(error, trace.rstrip()))


def _with_result(outcome: Outcome, result: object) -> Outcome:
    try:
        return replace(outcome, result=pack_value(result, "result"))
    except Refusal as refusal:
        if outcome.status != "succeeded":
            return replace(outcome, error=error_text(f"{outcome.error or outcome.status}\n{refusal}"))
        # The work is done. Another try would do it again, and end the same way.
        return Outcome("failed", error=error_text(str(refusal)), retryable=False)


def _described(error: BaseException, trace: str) -> str:
    """Returns the exception on the first line, for lists and alerts, and then the traceback's end."""
    headline = "".join(traceback.format_exception_only(error)).strip()[:_MAX_HEADLINE_CHARACTERS]
    room = MAX_TEXT_CHARACTERS - len(headline) - 2
    return error_text(f"{headline}\n\n{trace[-room:]}")
