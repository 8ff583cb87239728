"""Steps and upstreams, with a consumer that completes each start as it arrives."""

import math
import time
from collections.abc import Iterator

from harness.consumer import Consumer
from harness.load import await_count, put_all
from suite.lab import Lab
from suite.results import Figures
from suite.trial import gaps_between, instant_after_puts, sleep_until
from systems.node import fresh_node
from systems.node_steps import chain_of, fan_out_of

from dueline.sdk import Client


def chain(lab: Lab, system: str) -> Iterator[Figures]:
    length = lab.sized(200, 10)
    steps = chain_of(length)
    with fresh_node(lab, postgres=system == "dueline-postgres") as (node, client):
        client.put_schedule("chain", {"steps": steps, "overlap": "buffer_all"})
        for _ in lab.rounds():
            with lab.profiling(node.pid):
                _, times = _run_once(client, node.broker_url, "chain", length)
            yield {"steps": length, **gaps_between(times, length)}


def fan_out(lab: Lab, system: str) -> Iterator[Figures]:
    sizes = {"small": lab.sized(1_000, 50) // 10, "large": lab.sized(1_000, 50)}
    with fresh_node(lab, postgres=system == "dueline-postgres") as (node, client):
        for name, size in sizes.items():
            client.put_schedule(name, {"steps": fan_out_of(size), "overlap": "buffer_all"})
        for _ in lab.rounds():
            figures = {}
            for name, size in sizes.items():
                with lab.profiling(node.pid):
                    began, times = _run_once(client, node.broker_url, name, size)
                figures[f"{name}_seconds"] = max(times) - began if len(times) == size else math.inf
            yield figures


def dependants(lab: Lab, system: str) -> Iterator[Figures]:
    count = lab.sized(1_000, 20)
    for _ in lab.rounds():
        with fresh_node(lab, postgres=system == "dueline-postgres") as (node, client):
            due = instant_after_puts(lab, count)
            daily = {"every": "1d", "offset": due % 86_400}
            client.put_schedule("root", {**daily, "queue": "root"})
            put_all(client, {f"job-{n}": {**daily, "after": ["root"]} for n in range(count)})
            with Consumer(node.broker_url) as consumer:
                sleep_until(due + 1)
                await_count(lambda: sum(1 for _ in client.iter_runs(state="deferred")), count)
                # The root's start has waited in its queue, and is completed as soon as this subscribes.
                with lab.profiling(node.pid), Consumer(node.broker_url, "root", "singly") as root:
                    await_count(lambda: consumer.progress().regular, count)
                    (success,) = root.arrivals()
                times = [arrival.arrival_time for arrival in consumer.arrivals()]
        if min(times) < success.arrival_time:
            raise RuntimeError("a dependant started before its upstream")
        yield {"dependants": count, "seconds": max(times) - success.arrival_time, "lost": count - len(times)}


def _run_once(client: Client, broker_url: str, schedule: str, steps: int) -> tuple[float, list[float]]:
    """Triggers a run. Returns when that was, and when each of its steps arrived."""
    with Consumer(broker_url, completions="singly") as consumer:
        began = time.time()
        client.trigger(schedule)
        await_count(lambda: consumer.progress().manual, steps)
        # A consumer that is killed sooner may not have sent its last completion and acknowledgements.
        await_count(lambda: all(run.close_time for run in client.iter_runs(schedule=schedule)), 1)
        # Starts of an earlier run come again if their acknowledgements were lost all the same.
        return began, [each.arrival_time for each in consumer.arrivals() if each.schedule == schedule]
