"""Takes one try through its claim, its heartbeats and its completion."""

import asyncio
import functools
import time
import uuid

import msgspec

from ...broker.transport import Delivery
from ...messages.events import WORKER_STOPPED
from ...messages.log_text import harmless
from ...messages.starts import Start
from ...messages.states import Status, StopKind
from ..connection import log
from ..context import StepStatus, WorkerLink
from ..logs.sender import LogSender, TryLog
from ..loops import post, wait_to_wake
from .execution import Outcome, Task, error_text, launch, stopped_status
from .outbox import Outbox

_SHORTEST_BEAT_SECONDS = 0.1
_LONGEST_BEAT_SECONDS = 15.0
_FIRST_CLAIM_REPEAT_SECONDS = 2.0
_PROGRESS_SECONDS = 1.0


class Run:
    def __init__(self, start: Start, outbox: Outbox, logs: LogSender | None) -> None:
        self.start = start
        self.key = (start.run_id, start.try_number)
        self.deliveries: list[Delivery] = []
        self.granted: bool | None = None
        self._outbox = outbox
        self._logs = logs
        self._try_log: TryLog | None = None
        self._loop = asyncio.get_running_loop()
        self._link = WorkerLink(self._note_progress, self._note_step)
        self._wake = asyncio.Event()
        # Two heartbeats in a row can go missing before the run is taken for lost.
        self._beat_seconds = min(_LONGEST_BEAT_SECONDS, start.heartbeat_timeout / 3)
        self._beat_seconds = max(_SHORTEST_BEAT_SECONDS, self._beat_seconds)
        self._last_beat_time = self._next_beat_time = 0.0
        self._progress: bytes | None = None
        self._progress_is_new = False
        self._reported_steps: set[tuple[str, StepStatus]] = set()
        self._stopped_by_worker = False
        self._start_time: float | None = None
        self._outcome: Outcome | None = None

    @property
    def status(self) -> Status | None:
        """Returns how the try ended here, if it has."""
        return self._outcome.status if self._outcome else None

    async def claim(self) -> bool:
        """Asks until a node answers. The claim stays the same, so a grant whose reply was lost is kept."""
        event: dict[str, object] = {"type": "started", "claim": uuid.uuid4().hex}
        patience_seconds = _FIRST_CLAIM_REPEAT_SECONDS
        while self.granted is None:
            self._outbox.ask(self.key, event, self._on_claim_answer)
            patience_seconds = min(patience_seconds, self._beat_seconds)
            await wait_to_wake(self._wake, patience_seconds)
            patience_seconds *= 2
        self._outbox.withdraw(self.key)
        return self.granted

    async def perform(self, task: Task, task_loop: asyncio.AbstractEventLoop) -> None:
        if self._link.stop_request:
            self._complete(Outcome(stopped_status(self._link)))
            return
        self._start_time = time.time()
        if self._logs:
            run_id, try_number = self.key
            self._try_log = self._logs.open(run_id=run_id, try_number=try_number, start_time=self._start_time)
            self._link.on_output = self._try_log.write
        self._last_beat_time = time.monotonic()
        self._next_beat_time = self._last_beat_time + self._beat_seconds
        launch(task, self.start, self._link, task_loop, functools.partial(post, self._loop, self._complete))
        while self._outcome is None:
            if time.monotonic() >= self._next_beat_time:
                self._beat()
            await wait_to_wake(self._wake, self._next_beat_time - time.monotonic())

    def report_now(self) -> None:
        """Sends the claim or a heartbeat now: for a probe, or because the last may have been lost."""
        self._next_beat_time = 0.0
        self._wake.set()

    def stop(self, kind: StopKind) -> None:
        self._link.request_stop(kind)

    def stop_with_worker(self, kind: StopKind) -> None:
        self._stopped_by_worker |= self._link.stop_request is None
        self.stop(kind)

    def abandon(self) -> None:
        """Reports a task that outlasts its worker as cancelled, unless its claim was never granted."""
        self._outbox.withdraw(self.key)
        if self.granted:
            self._complete(Outcome("cancelled", error="the task did not end when it was asked to"))

    def _on_claim_answer(self, proceed: bool) -> None:
        if self.granted is None:
            self.granted = proceed
            self._wake.set()

    def _beat(self) -> None:
        self._progress_is_new = False
        event: dict[str, object] = {"type": "heartbeat"}
        if progress := self._progress:
            event["progress"] = msgspec.Raw(progress)
        self._outbox.ask(self.key, event, self._on_beat_answer)
        self._last_beat_time = time.monotonic()
        self._next_beat_time = self._last_beat_time + self._beat_seconds

    def _on_beat_answer(self, proceed: bool) -> None:
        if not proceed:
            self.stop("cancel")

    def _note_progress(self, progress: bytes | None) -> None:
        """Keeps the task's progress. It may be called in a tight loop, so it wakes the worker once a beat."""
        self._progress = progress
        if not self._progress_is_new:
            self._progress_is_new = True
            post(self._loop, self._beat_soon)

    def _note_step(self, step: str, status: StepStatus) -> None:
        """Reports a step from the task's thread, once: a node keeps only the first time of each status."""
        if (step, status) not in self._reported_steps:
            self._reported_steps.add((step, status))
            event = {"type": "step", "step": step, "status": status, "time": time.time()}
            post(self._loop, self._outbox.report_step, self.key, event)

    def _beat_soon(self) -> None:
        self._next_beat_time = min(self._next_beat_time, self._last_beat_time + _PROGRESS_SECONDS)
        self._wake.set()

    def _complete(self, outcome: Outcome) -> None:
        if self._outcome is not None:
            return
        if self._stopped_by_worker and outcome.status != "succeeded":
            # Nobody asked for this run to stop, so it is a failure, to be retried or announced.
            error = f"{WORKER_STOPPED}: {outcome.error}" if outcome.error else WORKER_STOPPED
            outcome = outcome._replace(status="failed", error=error_text(error))
        self._outcome = outcome
        self._outbox.withdraw(self.key)
        self._outbox.complete(self.key, completion(outcome, self._start_time))
        if self._try_log:
            self._try_log.end()
        self._wake.set()
        if outcome.status == "failed":
            log.warning("%s (try %d) failed: %s", *self.key, harmless(outcome.error or ""))
        else:
            log.info("%s (try %d) %s", *self.key, outcome.status)


def completion(outcome: Outcome, start_time: float | None = None) -> dict[str, object]:
    event = {
        "type": "completed",
        "status": outcome.status,
        "result": msgspec.Raw(outcome.result) if outcome.result else None,
        "error": outcome.error,
        "retryable": outcome.retryable,
        "retry_after": outcome.retry_after,
        "start_time": start_time,
    }
    return {key: value for key, value in event.items() if value is not None}
