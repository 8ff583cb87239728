# mypy: disable-error-code="import-not-found, untyped-decorator"
"""Temporal's workflows, with an activity for each step, on one Python worker."""

import asyncio
import contextlib
import functools
import time
import uuid
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from harness.remote import Remote, in_background
from suite.lab import Lab
from temporalio import activity, client, worker, workflow

from .base import Engine, Outcome, remote_engine
from .temporal import development_server

_QUEUE = "steps"


@contextlib.contextmanager
def start(lab: Lab) -> Iterator[Engine]:
    with development_server(lab) as (address, _), Remote(functools.partial(_Worker, address)) as process:
        yield remote_engine(process, _Worker.chain, _Worker.fan_out)


@activity.defn
async def step(steps_before: int) -> tuple[int, float]:
    return steps_before + 1, time.time()


def _step(steps_before: int) -> Any:
    return workflow.execute_activity(step, steps_before, start_to_close_timeout=timedelta(minutes=10))


@workflow.defn
class Chain:
    @workflow.run
    async def run(self, length: int) -> tuple[int, float]:
        outcome = 0, 0.0
        for _ in range(length):
            outcome = await _step(outcome[0])
        return outcome


@workflow.defn
class FanOut:
    @workflow.run
    async def run(self, size: int) -> tuple[int, float]:
        branches = await asyncio.gather(*(_step(0) for _ in range(size - 1)))
        outcome: tuple[int, float] = await _step(sum(steps for steps, _ in branches))
        return outcome


class _Worker:
    def __init__(self, address: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._client = self._loop.run_until_complete(client.Client.connect(address))
        in_background(lambda: self._loop.run_until_complete(self._work()))

    def chain(self, length: int) -> Outcome:
        return self._execute(Chain.run, length)

    def fan_out(self, size: int) -> Outcome:
        return self._execute(FanOut.run, size)

    def _execute(self, run: Any, size: int) -> Outcome:
        execution = self._client.execute_workflow(run, size, id=uuid.uuid4().hex, task_queue=_QUEUE)
        return Outcome(*asyncio.run_coroutine_threadsafe(execution, self._loop).result())

    async def _work(self) -> None:
        await worker.Worker(
            self._client,
            task_queue=_QUEUE,
            workflows=[Chain, FanOut],
            activities=[step],
            workflow_runner=worker.UnsandboxedWorkflowRunner(),
        ).run()
