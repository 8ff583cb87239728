"""From a run's completion to the start that was waiting behind it."""

from collections.abc import Iterator

from harness.consumer import Consumer
from harness.load import await_count
from suite.lab import Lab
from suite.results import Figures
from suite.trial import gaps_between
from systems.node import fresh_node

from dueline.sdk import DuelineError


def deferred(lab: Lab, system: str) -> Iterator[Figures]:
    """The consumer completes each run as it arrives, so the time between arrivals is what is wanted."""
    waiting = lab.sized(200, 10)
    with fresh_node(lab, postgres=system == "dueline-postgres") as (node, client):
        for run in lab.rounds():
            name = f"line-{run}"
            client.put_schedule(name, {"overlap": "buffer_all", "queue": name})
            for result in client.send_changes([{"type": "trigger", "schedule": name}] * (waiting + 1)):
                if isinstance(result, DuelineError):
                    raise result
            with lab.profiling(node.pid), Consumer(node.broker_url, name, "singly") as consumer:
                await_count(lambda: consumer.progress().manual, waiting + 1)
                times = [arrival.arrival_time for arrival in consumer.arrivals()]
            yield {"starts": waiting, **gaps_between(times, waiting + 1)}
