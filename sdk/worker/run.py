"""Takes one try through its claim, its heartbeats and its completion."""

import asyncio
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Protocol

import msgspec

from ...broker.transport import Delivery
from ...messages.events import WORKER_STOPPED
from ...messages.log_text import harmless
from ...messages.starts import Start
from ...messages.states import Status, StopKind
from ..connection import log
from ..context import StepStatus, WorkerLink
from ..logs.sender import LogSender, TryLog
from ..loops import Mailbox, Timers, post
from .execution import Outcome, Task, error_text, launch, stopped_status
from .outbox import Answer, OnAnswer, Outbox

_SHORTEST_BEAT_SECONDS = 0.1
_LONGEST_BEAT_SECONDS = 15.0
_FIRST_REPEAT_SECONDS = 2.0
# A node lets repeats of a claim renew its timeout for this long. Later ones back off, or they would pile up.
_RENEWING_SECONDS = 60.0
_HAND_BACK_GAP_SECONDS = 0.5
_MAX_HAND_BACKS = 60
_PROGRESS_SECONDS = 1.0
# A job that was claimed ahead and ends within this time says when it began only in its completion.
_BEGINNING_SECONDS = 0.02
# A job with a timeout that begins this long after its claim says so too, since the timeout counts from then.
_LATE_BEGINNING_SECONDS = 0.25


class Owner(Protocol):
    loop: asyncio.AbstractEventLoop
    mailbox: Mailbox
    timers: Timers

    def on_answered(self, run: "Run") -> None:
        """Is told that the run's claim has been granted or refused."""

    def on_ended(self, run: "Run") -> None:
        """Is told, once, that the worker has no more to do with the run."""


class Run:
    def __init__(
        self, start: Start, claim: str, owner: Owner, outbox: Outbox, logs: LogSender | None
    ) -> None:
        self.start = start
        self.key = (start.run_id, start.try_number)
        self.deliveries: list[Delivery] = []
        self.granted: bool | None = None
        self.is_ahead = False
        self.task_seconds: float | None = None  # how long the task took, once it has ended
        self._claim = claim
        self._owner = owner
        self._outbox = outbox
        self._logs = logs
        self._try_log: TryLog | None = None
        # Only while the task runs. It refers back to the run, and cycles would keep the collector busy.
        self._link: WorkerLink | None = None
        self._stop_request: StopKind | None = None
        # What is sent next unless an answer or the task's end comes first, and when.
        self._report: Callable[[], None] | None = None
        self._timer = 0
        self._has_begun = self._is_beginning_unreported = self._has_ended = False
        self._hand_backs = 0
        self._beat_seconds = _beat_seconds(start.heartbeat_timeout)
        self._claim_time = self._last_beat_time = self._begin_time = 0.0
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

    def claim(self, *, ahead: bool) -> None:
        """Asks until a node answers. The claim stays the same, so a grant whose reply was lost is kept."""
        self.is_ahead, self._claim_time = ahead, time.monotonic()
        self._ask_until_answered({"ahead": True} if ahead else {}, self._on_claim_answer)

    def hand_back(self) -> None:
        """Gives up a granted claim, until a node has taken it. From now on the job must never begin here."""
        self._ask_until_answered({"hand_back": True}, self._on_hand_back_answer)

    def perform(self, task: Task, task_loop: asyncio.AbstractEventLoop) -> None:
        if self._stop_request:
            self._complete(Outcome(stopped_status(self._stop_request)))
            return
        link = self._link = WorkerLink(self._note_progress, self._note_step)
        self._start_time = time.time()
        if self._logs:
            run_id, try_number = self.key
            self._try_log = self._logs.open(run_id=run_id, try_number=try_number, start_time=self._start_time)
            link.on_output = self._try_log.write
        self._last_beat_time = self._begin_time = time.monotonic()
        if self.is_ahead or (
            self.start.timeout and self._begin_time - self._claim_time >= _LATE_BEGINNING_SECONDS
        ):
            self._is_beginning_unreported = True
            self._report_in(_BEGINNING_SECONDS, self._report_beginning)
        else:
            self._report_in(self._beat_seconds, self._beat)
        launch(task, self.start, link, task_loop, self._on_outcome, self._on_begun)

    def report_now(self) -> None:
        """Sends its question or a heartbeat now: for a probe, or because the last may have been lost."""
        if self._report:
            self._report()

    def stop(self, kind: StopKind) -> None:
        if self._stop_request != "terminate":
            self._stop_request = kind
        if self._link:
            self._link.request_stop(kind)

    def stop_with_worker(self, kind: StopKind) -> None:
        self._stopped_by_worker |= self._stop_request is None
        self.stop(kind)

    def abandon(self) -> None:
        """Ends it as the worker exits. A task that is still running is reported as cancelled."""
        if self._link:
            self._complete(Outcome("cancelled", error="the task did not end when it was asked to"))
        elif self.is_ahead:
            # No answer will be heard, but a node that gets the claim will get this too.
            self._outbox.report(self.key, {"type": "started", "claim": self._claim, "hand_back": True})
        self._end()

    def _report_in(self, seconds: float, report: Callable[[], None]) -> None:
        timers = self._owner.timers
        if self._report:
            timers.cancel(self._timer)
        self._report, self._timer = report, timers.call_later(seconds, report)

    def _stop_reporting(self) -> None:
        self._owner.timers.cancel(self._timer)
        self._report = None
        self._outbox.withdraw(self.key)

    def _ask_until_answered(
        self, fields: dict[str, bool], on_answer: OnAnswer, patience_seconds: float = _FIRST_REPEAT_SECONDS
    ) -> None:
        seconds = min(patience_seconds, self._beat_seconds)
        if self.start.timeout and time.monotonic() < self._claim_time + _RENEWING_SECONDS:
            # A grant may be stuck on its way here, and must not time out between two repeats.
            seconds = min(seconds, _beat_seconds(self.start.timeout))
        self._outbox.ask(self.key, {"type": "started", "claim": self._claim, **fields}, on_answer)
        self._report_in(seconds, partial(self._ask_until_answered, fields, on_answer, 2 * seconds))

    def _on_claim_answer(self, answer: Answer) -> None:
        if self.granted is not None or self._has_ended:
            return
        self.granted = answer.proceed
        self._stop_reporting()
        if self.is_ahead and answer.proceed and not answer.is_ahead:
            # It cannot be handed back, so it must not seem lost while it waits for a slot.
            self.is_ahead = False
            self._report_in(self._beat_seconds, self._beat)
        self._owner.on_answered(self)
        if not answer.proceed:
            log.info("%s (try %d) is not for this worker to run: the claim was refused", *self.key)
            self._end()

    def _on_hand_back_answer(self, answer: Answer) -> None:
        # In an upgrade, a node of the first release may get it, and takes it for the claim again.
        self._hand_backs += 1
        if answer.proceed and self._hand_backs < _MAX_HAND_BACKS and not self._has_ended:
            self._report_in(min(_HAND_BACK_GAP_SECONDS, self._beat_seconds), self.hand_back)
        else:
            self._end()

    def _report_beginning(self) -> None:
        if not self._has_begun and time.monotonic() < self._begin_time + self._beat_seconds:
            self._report_in(_BEGINNING_SECONDS, self._report_beginning)
            return
        self._is_beginning_unreported = False
        self._outbox.report(self.key, {"type": "started", "claim": self._claim, "time": self._start_time})
        self._report_in(self._beat_seconds, self._beat)
        if self._progress_is_new:
            self._beat_soon()

    def _beat(self) -> None:
        self._progress_is_new = False
        event: dict[str, object] = {"type": "heartbeat"}
        if progress := self._progress:
            event["progress"] = msgspec.Raw(progress)
        self._outbox.ask(self.key, event, self._on_beat_answer)
        self._last_beat_time = time.monotonic()
        self._report_in(self._beat_seconds, self._beat)

    def _on_beat_answer(self, answer: Answer) -> None:
        if not answer.proceed:
            self.stop("cancel")

    def _note_progress(self, progress: bytes | None) -> None:
        """Keeps the task's progress. It may be called in a tight loop, so it wakes the worker once a beat."""
        self._progress = progress
        if not self._progress_is_new:
            self._progress_is_new = True
            post(self._owner.loop, self._beat_soon)

    def _note_step(self, step: str, status: StepStatus) -> None:
        """Reports a step from the task's thread, once: a node keeps only the first time of each status."""
        if (step, status) not in self._reported_steps:
            self._reported_steps.add((step, status))
            event = {"type": "step", "step": step, "status": status, "time": time.time()}
            post(self._owner.loop, self._outbox.report, self.key, event)

    def _beat_soon(self) -> None:
        if not (self._has_ended or self._is_beginning_unreported):
            beat_time = self._last_beat_time + min(_PROGRESS_SECONDS, self._beat_seconds)
            self._report_in(beat_time - time.monotonic(), self._beat)

    def _on_begun(self) -> None:
        """Takes the start time on the task's thread, since a busy process can keep the task waiting."""
        self._start_time = time.time()
        if self._try_log:
            self._try_log.address["start_time"] = self._start_time
        self._has_begun = True

    def _on_outcome(self, outcome: Outcome) -> None:
        """Takes the task's outcome on the task's thread."""
        self.task_seconds = time.monotonic() - self._begin_time
        self._owner.mailbox.post(partial(self._complete, outcome))

    def _complete(self, outcome: Outcome) -> None:
        if self._outcome is not None:
            return
        if self._stopped_by_worker and outcome.status != "succeeded":
            # Nobody asked for this run to stop, so it is a failure, to be retried or announced.
            error = f"{WORKER_STOPPED}: {outcome.error}" if outcome.error else WORKER_STOPPED
            outcome = msgspec.structs.replace(outcome, status="failed", error=error_text(error))
        self._outcome = outcome
        self._outbox.complete(self.key, completion(outcome, self._start_time))
        if self._try_log:
            self._try_log.end()
        if outcome.status == "failed":
            log.warning("%s (try %d) failed: %s", *self.key, harmless(outcome.error or ""))
        else:
            log.info("%s (try %d) %s", *self.key, outcome.status)
        self._end()

    def _end(self) -> None:
        if not self._has_ended:
            self._has_ended, self._link = True, None
            self._stop_reporting()
            self._owner.on_ended(self)


@lru_cache(maxsize=64)
def _beat_seconds(limit_seconds: float) -> float:
    """Returns the gap between signs of life, of which two in a row can go missing within the limit."""
    return max(_SHORTEST_BEAT_SECONDS, min(_LONGEST_BEAT_SECONDS, limit_seconds / 3))


def completion(outcome: Outcome, start_time: float | None = None) -> dict[str, object]:
    event: dict[str, object] = {"type": "completed", "status": outcome.status}
    if outcome.result:
        event["result"] = msgspec.Raw(outcome.result)
    if outcome.error is not None:
        event["error"] = outcome.error
    if outcome.retryable is False:
        event["retryable"] = False
    if outcome.retry_after is not None:
        event["retry_after"] = outcome.retry_after
    if start_time is not None:
        event["start_time"] = start_time
    return event
