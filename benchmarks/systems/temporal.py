# mypy: disable-error-code="import-not-found, untyped-decorator"
"""Temporal's development server, which is not a production cluster, and one Python worker."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import ClassVar

from harness.arrivals import Receiver, Recorder
from harness.processes import LOOPBACK, free_port, running
from harness.remote import in_background
from suite.environment import output_of
from suite.lab import Lab
from suite.plan import Plan
from temporalio import client, worker, workflow

from .base import Running

_QUEUE = "jobs"
_PUTS_AT_ONCE = 20
_V2_SCHEDULER = [
    "history.enableChasm",
    "history.enableCHASMSchedulerCreation",
    "history.enableCHASMSchedulerRouting",
]
_NO_TELEMETRY = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
_RATE_LIMITS = [
    "frontend.rps",
    "frontend.namespaceRPS",
    "history.rps",
    "matching.rps",
    "worker.schedulerNamespaceStartWorkflowRPS",
    *(f"{service}.persistenceMaxQPS" for service in ("frontend", "history", "matching", "worker")),
]


@contextlib.contextmanager
def development_server(lab: Lab) -> Iterator[tuple[str, int]]:
    """Yields its address and its process id."""
    lab.versions["Temporal"] = output_of("temporal", "--version")
    port = free_port()
    settings = [*(f"{name}=true" for name in _V2_SCHEDULER), *(f"{name}=1000000" for name in _RATE_LIMITS)]
    # An activity then reaches the worker with the reply to its workflow's task.
    settings.append("system.enableActivityEagerExecution=true")
    settings.append("frontend.enableServerVersionCheck=false")
    command = [
        *("temporal", "server", "start-dev", "--headless", "--ip", LOOPBACK, "--port", str(port)),
        # As for APScheduler: one fsync a commit, rather than the default journal's several.
        *("--sqlite-pragma", "journal_mode=WAL"),
        *("--db-filename", "temporal.db", *(f"--dynamic-config-value={setting}" for setting in settings)),
    ]
    with lab.directory() as directory:
        log = directory / "temporal.log"
        with running(command, log, lambda: f":{port}" in log.read_text(), _NO_TELEMETRY) as pid:
            yield f"{LOOPBACK}:{port}", pid


@contextlib.contextmanager
def start(lab: Lab) -> Iterator[Running]:
    with development_server(lab) as (address, pid), Receiver(functools.partial(_Worker, address)) as receiver:
        yield Running(lambda plan: receiver.call(_Worker.put, plan), receiver, pid)


@workflow.defn
class Job:
    """A run arrives when its workflow begins. It has no activity, which would be a second round trip."""

    @workflow.run
    async def run(self, name: str) -> None:
        run_id = workflow.info().workflow_id
        due_time = datetime.fromisoformat(run_id.removeprefix(f"{name}-")).timestamp()
        _Worker.current.record(run_id, name, due_time, time.time())


class _Worker(Recorder):
    current: ClassVar[Recorder]

    def __init__(self, address: str) -> None:
        super().__init__()
        _Worker.current = self
        self._loop = asyncio.new_event_loop()
        self._client = self._loop.run_until_complete(client.Client.connect(address))
        in_background(lambda: self._loop.run_until_complete(self._work()))

    def put(self, plan: Plan) -> None:
        asyncio.run_coroutine_threadsafe(self._put(plan), self._loop).result()

    async def _work(self) -> None:
        # The sandbox would cost it time, and hide the clock.
        runner = worker.UnsandboxedWorkflowRunner()
        await worker.Worker(self._client, task_queue=_QUEUE, workflows=[Job], workflow_runner=runner).run()

    async def _put(self, plan: Plan) -> None:
        every, offset = timedelta(seconds=plan.period), timedelta(seconds=plan.first % plan.period)
        spec = client.ScheduleSpec(
            intervals=[client.ScheduleIntervalSpec(every, offset)], start_at=plan.first_datetime
        )
        names = iter(plan.names)

        async def put_some() -> None:
            for name in names:
                action = client.ScheduleActionStartWorkflow(Job.run, name, id=name, task_queue=_QUEUE)
                await self._client.create_schedule(name, client.Schedule(action, spec))

        await asyncio.gather(*(put_some() for _ in range(_PUTS_AT_ONCE)))
