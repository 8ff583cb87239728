"""A chain and a fan-out of functions that do nothing, on Dueline and on the workflow engines."""

from collections.abc import Iterator

from suite.lab import Lab
from suite.results import Figures
from systems.catalogue import GRAPH_SYSTEMS

_WARM_UP_STEPS = 5
# The chain comes first, and leaves most of the time to the fan-out.
_CHAIN_SHARE = 0.5


def graphs(lab: Lab, system: str) -> Iterator[Figures]:
    length, width = 5 if lab.is_quick else 40, lab.sized(1_000, 20)
    with GRAPH_SYSTEMS[system].start(lab) as engine:
        engine.chain(_WARM_UP_STEPS)
        engine.fan_out(_WARM_UP_STEPS)
        for _ in lab.rounds(_CHAIN_SHARE):
            yield {"chain_steps": length, "chain_seconds": engine.chain(length)}
        for _ in lab.rounds():
            yield {"fan_out_steps": width, "fan_out_seconds": engine.fan_out(width)}
