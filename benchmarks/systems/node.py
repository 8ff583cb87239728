"""Dueline: `dueline serve`, with no flag but its addresses."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Literal

import psycopg
from harness.arrivals import Receiver, Recorder
from harness.consumer import Consumer
from harness.load import await_count, put_all
from harness.node_process import DUELINE, NodeProcess
from harness.private_postgres import private_postgres
from suite.lab import Lab
from suite.plan import Plan

from dueline.sdk import Client

from .base import Running
from .sdk_worker import TASK, SdkWorker

CLOSED = "schedule_runs_total"
_WARM_UP = "warm-up"
PATIENCE_SECONDS = 120


@contextlib.contextmanager
def fresh_node(
    lab: Lab, postgres: bool = False, program: Sequence[str] = DUELINE
) -> Iterator[tuple[NodeProcess, Client]]:
    with contextlib.ExitStack() as stack:
        flags = []
        if postgres:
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
        client.put_schedule(_WARM_UP, {"task": TASK})
        yield node, client


def warm_up(node: NodeProcess, client: Client) -> None:
    """Returns once a worker has run a task, since it does not say when it has subscribed."""
    client.trigger(_WARM_UP)
    if not await_count(lambda: node.scrape().total(CLOSED), 1):
        raise RuntimeError("the worker ran nothing")


def await_closed(node: NodeProcess, runs: int) -> None:
    # A scrape costs CPU that the runs could use.
    await_count(lambda: node.scrape().total(CLOSED), runs, poll_seconds=1)


@contextlib.contextmanager
def start(
    lab: Lab,
    worker: Literal["lists", "singly", "sdk", "async"] = "lists",
    postgres: bool = False,
    program: Sequence[str] = DUELINE,
) -> Iterator[Running]:
    with fresh_node(lab, postgres, program) as (node, client):
        receiver: Receiver[Recorder]
        if worker == "lists" or worker == "singly":
            receiver = Consumer(node.broker_url, completions=worker)
        else:
            receiver = SdkWorker(node.broker_url, is_async=worker == "async")

        def put(plan: Plan) -> None:
            times = {"every": plan.period, "offset": plan.first % plan.period, "start": plan.first}
            # Each has an argument of its own, as the peers' jobs have.
            put_all(client, {name: {**times, "task": TASK, "input": name} for name in plan.names})

        with receiver:
            if isinstance(receiver, SdkWorker):
                warm_up(node, client)
            yield Running(put, receiver, node.pid, node, receiver.pid)
