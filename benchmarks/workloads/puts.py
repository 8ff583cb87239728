"""Puts that share nothing. Those of a burst share their times, which a node reads only once a list."""

import time
from collections.abc import Iterator

from harness.load import put_all
from suite.lab import Lab
from suite.results import Figures
from systems.node import fresh_node


def varied_puts(lab: Lab, system: str) -> Iterator[Figures]:
    definitions = {
        f"job-{n}": {"cron": f"{n % 60} {n // 60 % 24} {n // 1_440 % 28 + 1} * *", "input": {"tenant": n}}
        for n in range(lab.sized(10_000, 100))
    }
    for _ in lab.rounds():
        with fresh_node(lab) as (_, client):
            began = time.perf_counter()
            put_all(client, definitions)
            seconds = time.perf_counter() - began
        yield {"schedules": len(definitions), "puts_per_second": len(definitions) / seconds}
