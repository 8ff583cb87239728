"""Dueline: `dueline serve`, with no flag but its addresses."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Literal

import psycopg
from harness.arrivals import Receiver, Recorder
from harness.consumer import Consumer
from harness.load import put_all, wait_until
from harness.node_process import DUELINE, NodeProcess
from harness.private_postgres import private_postgres
from harness.remote import in_background
from suite.lab import Lab, provide
from suite.plan import Plan

from dueline.sdk import Client, Context, Worker

from .base import Running

_TASK = "job"
_WARM_UP = "warm-up"
_SDK_CONCURRENCY = 500
PATIENCE_SECONDS = 120


@contextlib.contextmanager
def fresh_node(
    lab: Lab, postgres: bool = False, program: Sequence[str] = DUELINE
) -> Iterator[tuple[NodeProcess, Client]]:
    with contextlib.ExitStack() as stack:
        flags = []
        if postgres:
            provide("postgres")
            flags = ["--store", store_url := stack.enter_context(private_postgres())]
            with psycopg.connect(store_url) as connection:
                lab.versions["PostgreSQL"] = str(connection.info.parameter_status("server_version"))
        url = stack.enter_context(lab.virtual_host())
        node = stack.enter_context(
            NodeProcess(url, stack.enter_context(lab.directory()), *flags, program=program)
        )
        stack.callback(node.kill)  # an overloaded node would take long to drain
        client = stack.enter_context(Client(url, timeout_seconds=PATIENCE_SECONDS))
        # It has no times, and declares the work queue.
        client.put_schedule(_WARM_UP, {"task": _TASK})
        yield node, client


@contextlib.contextmanager
def start(
    lab: Lab,
    worker: Literal["lists", "singly", "sdk"] = "lists",
    postgres: bool = False,
    program: Sequence[str] = DUELINE,
) -> Iterator[Running]:
    with fresh_node(lab, postgres, program) as (node, client):
        receiver: Receiver[Recorder]
        if worker == "sdk":
            receiver = Receiver(functools.partial(_SdkWorker, node.broker_url))
        else:
            receiver = Consumer(node.broker_url, completions=worker)

        def put(plan: Plan) -> None:
            times = {"every": plan.period, "offset": plan.first % plan.period, "start": plan.first}
            claims = {"claims": True} if worker == "sdk" else {}
            definition = {**times, "task": _TASK, **claims}
            # Each has an argument of its own, as the peers' jobs have.
            put_all(client, {name: {**definition, "input": name} for name in plan.names})

        with receiver:
            if worker == "sdk":
                # The SDK does not say when it has subscribed.
                client.trigger(_WARM_UP)
                if not wait_until(lambda: bool(node.scrape().total("schedule_runs_total")), PATIENCE_SECONDS):
                    raise RuntimeError("the SDK worker ran nothing")
            yield Running(put, receiver, node.pid, node)


class _SdkWorker(Recorder):
    """A run arrives when its task begins, which is after its claim was granted."""

    def __init__(self, broker_url: str) -> None:
        super().__init__()
        worker = Worker(broker_url, concurrency=_SDK_CONCURRENCY)
        worker.task(_TASK)(self._job)
        in_background(worker.run)

    async def _job(self, run: Context) -> None:
        if not run.manual:
            self.record(run.run_id, run.schedule, run.actual_time.timestamp(), time.time())
