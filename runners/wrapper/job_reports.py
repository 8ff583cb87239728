"""Sends the events of `ping` and `step`. Each carries the time when it happened, so it may arrive late."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...broker.transport import BrokerError, Transport
from ...messages.errors import Refusal, quoted
from ...messages.names import DEFAULT_NAMESPACE, check_name, check_namespace
from ...sdk.client.endpoint import Endpoint
from ...sdk.client.replies import Reply
from ...sdk.loops import wait_to_wake
from .event_sender import EventSender
from .job import RUN_ID_FILE_VARIABLE, Job
from .job_output import OutputTail, send_output
from .wrapped_command import Ending

# A node that dies takes the replies that it owed with it. One that is down should not come back to a flood.
_ASK_AGAIN_SECONDS = 30.0


def report_step(job: Job, transport: Callable[[], Transport | Endpoint], name: str) -> None:
    """Reports the step's start and then its end, and records in `job` how far that got."""

    async def report() -> None:
        step = {"type": "step", "step": check_name(name, "step")}
        started = {**step, **_enclosing_run(), "status": "started", "time": job.start_time}
        async with EventSender(transport(), _noting_in(job)) as sender:
            await sender.send(started)
            job.problem = "the broker did not answer in time"
            ending = await asyncio.wrap_future(job.ended)
            await sender.send({**step, **_enclosing_run(), "status": _status(ending), "time": ending.time})
            job.is_queued, job.problem = True, None

    try:
        asyncio.run(report())
    except (Refusal, BrokerError) as error:
        _give_up(job, error)


def report_run(
    job: Job,
    transport: Callable[[], Transport | Endpoint],
    namespace: str,
    name: str,
    beat_seconds: float,
    wait_seconds: float,
    id_file: Path | None,
) -> None:
    """Reports the run's start, heartbeats, output and end, and records in `job` how far that got."""
    try:
        watched = _WatchedRun(job, check_namespace(namespace), check_name(name), id_file)
        asyncio.run(watched.report(transport(), beat_seconds, wait_seconds))
    except (Refusal, BrokerError) as error:
        _give_up(job, error)


class _WatchedRun:
    def __init__(self, job: Job, namespace: str, name: str, id_file: Path | None) -> None:
        self._job = job
        self._namespace = namespace
        self._name = name
        self._id_file = id_file
        self._refusal: str | None = None
        self._wake = asyncio.Event()
        self._tail = OutputTail()
        if job.run_id:
            self._take_run_id(job.run_id)

    async def report(self, transport: Transport | Endpoint, beat_seconds: float, wait_seconds: float) -> None:
        output = asyncio.create_task(
            send_output(self._job, self._tail, transport, self._address, wait_seconds)
        )
        await self._report_events(transport, beat_seconds, wait_seconds)
        if not self._job.is_refused:
            await output

    async def _report_events(
        self, transport: Transport | Endpoint, beat_seconds: float, wait_seconds: float
    ) -> None:
        job = self._job
        ended = asyncio.wrap_future(job.ended)
        ended.add_done_callback(lambda _: self._wake.set())
        async with EventSender(transport, _noting_in(job)) as sender:
            if job.start_time is not None:
                await self._report_start(sender, beat_seconds)
                while job.run_id and not ended.done():
                    # The answer is not asked for: Dueline only watches this job, and never stops it.
                    await sender.send({"type": "heartbeat", "run_id": job.run_id, "time": time.time()})
                    await wait_to_wake(self._wake, beat_seconds)
            ending = await ended
            job.problem = "the broker did not answer in time"
            output = await self._tail.last_lines(wait_seconds) if ending.status and job.relay else ""
            if job.run_id is None:
                self._refusal = None  # the schedule may have been put since the job began
            await sender.send(self._completion(ending, output), None if job.run_id else self._take_reply)
            job.is_queued, job.problem = True, None
            if job.run_id is None:
                await self._await_answer(sender)

    async def _report_start(self, sender: EventSender, poll_seconds: float) -> None:
        """Sends `started` until a node answers or the job ends.

        No heartbeat goes before the run is known: it would be taken for the start of a later due time.
        """
        ask_time = 0.0
        while not self._is_answered:
            if time.monotonic() >= ask_time or sender.has_lost_reply:
                started = {"type": "started", **self._address(), "time": self._job.start_time}
                await sender.send(started, self._take_reply)
                ask_time = time.monotonic() + _ASK_AGAIN_SECONDS
            if not self._job.ended.done():
                await wait_to_wake(self._wake, poll_seconds)
            if self._job.ended.done():
                return

    async def _await_answer(self, sender: EventSender) -> None:
        self._job.problem = "no node has answered yet"
        may_answer = self._is_answered or await sender.has_listener()
        if not may_answer and not self._is_answered:
            self._job.problem = "no Dueline node is running"
            return
        while not self._is_answered:
            await wait_to_wake(self._wake, None)
        self._job.problem = None if self._job.run_id else self._refusal
        self._job.is_refused = self._job.run_id is None

    @property
    def _is_answered(self) -> bool:
        return bool(self._job.run_id or self._refusal)

    def _address(self) -> dict[str, object]:
        if self._job.run_id:
            return {"run_id": self._job.run_id}
        return {"namespace": self._namespace, "schedule": self._name}

    def _completion(self, ending: Ending, output: str) -> dict[str, object]:
        result: dict[str, object] = {"exit_code": ending.status}
        if output:
            result["output"] = output
        return {
            "type": "completed",
            **self._address(),
            "status": _status(ending),
            "time": ending.time,
            "start_time": self._job.start_time,
            "result": None if self._job.start_time is None else result,
            "error": ending.error,
            "retryable": False,
        }

    def _take_reply(self, reply: Reply) -> None:
        run_id = reply.result.get("run_id") if isinstance(reply.result, dict) else None
        if reply.error:
            self._refusal = reply.error.message
        elif not isinstance(run_id, str):
            self._refusal = (
                f"the namespace {self._namespace} has no schedule {quoted(self._name)} "
                'with protocol = "watch" that has been due'
            )
        elif self._job.run_id is None:
            self._take_run_id(run_id)
        self._wake.set()

    def _take_run_id(self, run_id: str) -> None:
        self._job.run_id = run_id
        if self._id_file:
            # The line's end tells a reader that the id is whole.
            with suppress(OSError), self._id_file.open("r+", encoding="utf-8") as file:
                file.write(f"{run_id}\n")


def _enclosing_run() -> dict[str, object]:
    """Returns the address of the run that `dueline worker` or `dueline ping` put in the environment."""
    variables = os.environ
    if run_id := variables.get("DUELINE_RUN_ID"):
        try_number = variables.get("DUELINE_RUN_TRY_NUMBER") or "1"
        if not try_number.isdecimal():
            raise Refusal(f"DUELINE_RUN_TRY_NUMBER: expected a number, got {quoted(try_number)}")
        return {"run_id": run_id, "try_number": int(try_number)}
    with suppress(KeyError, OSError, ValueError):
        if (line := Path(variables[RUN_ID_FILE_VARIABLE]).read_text(encoding="utf-8")).endswith("\n"):
            return {"run_id": line[:-1]}
    if schedule := variables.get("DUELINE_RUN_SCHEDULE"):
        namespace = variables.get("DUELINE_RUN_NAMESPACE") or DEFAULT_NAMESPACE
        return {"namespace": check_namespace(namespace), "schedule": check_name(schedule)}
    raise Refusal("it is not inside a command that `dueline worker` or `dueline ping` runs")


def _status(ending: Ending) -> str:
    return "failed" if ending.status else "succeeded"


def _noting_in(job: Job) -> Callable[[str], None]:
    return lambda problem: setattr(job, "problem", problem)


def _give_up(job: Job, error: Refusal | BrokerError) -> None:
    job.problem = str(error)
    job.is_refused = isinstance(error, Refusal) and error.code != "unavailable"
