"""Dueline's steps, on one node and one SDK worker, each on its defaults."""

import contextlib
import time
from collections.abc import Iterator, Mapping

from harness.load import await_count
from suite.lab import Lab

from .base import Engine
from .node import fresh_node
from .sdk_worker import TASK, SdkWorker

Steps = Mapping[str, Mapping[str, object]]


def chain_of(length: int) -> Steps:
    return {f"s{n}": {"task": TASK, "after": [f"s{n - 1}"] if n else []} for n in range(length)}


def fan_out_of(size: int) -> Steps:
    """The join is one of the `size` steps."""
    branches = {f"s{n}": {"task": TASK} for n in range(size - 1)}
    return {**branches, "join": {"task": TASK, "after": list(branches)}}


@contextlib.contextmanager
def start(lab: Lab, postgres: bool = False) -> Iterator[Engine]:
    with fresh_node(lab, postgres) as (node, client), SdkWorker(node.broker_url) as worker:

        def run(steps: Steps) -> float:
            client.put_schedule("graph", {"steps": steps, "overlap": "buffer_all"})
            wanted = worker.progress().manual + len(steps)
            with lab.profiling(node.pid, worker.pid):
                began = time.time()
                client.trigger("graph")
                if not await_count(lambda: worker.progress().manual, wanted):
                    raise RuntimeError("not every step ran")
            return max(arrival.arrival_time for arrival in worker.arrivals()) - began

        yield Engine(lambda length: run(chain_of(length)), lambda size: run(fan_out_of(size)))
