"""What is done to whom, and for how long."""

import math
import signal
import time
from typing import Literal, NamedTuple

from tests.system.chaos.load import EVERY_SECONDS

ALL_NODES = "all nodes"
# By then the jobs of a due time have been claimed, and most are still running.
_INTO_THE_JOBS_SECONDS = 0.2


class Fault(NamedTuple):
    action: Literal["kill", "freeze", "freeze briefly"]
    victim: str
    seconds: float
    calm_seconds: float = 0.0

    def inflict(self, victims, while_dead):
        victim = victims[self.victim]
        if self.action == "kill":
            victim.kill()
            time.sleep(self.seconds)
            while_dead(self.victim)
            victim.start()
            return
        if self.action == "freeze briefly":
            due_time = math.ceil(time.time() / EVERY_SECONDS) * EVERY_SECONDS
            time.sleep(max(0.0, due_time + _INTO_THE_JOBS_SECONDS - time.time()))
        victim.send_signal(signal.SIGSTOP)
        try:
            time.sleep(self.seconds)
        finally:
            victim.send_signal(signal.SIGCONT)


def random_faults(victims, random, lease_seconds, duration_seconds):
    """Yields rounds in which each part is killed once and frozen once, mostly for longer than the lease.

    In each round, every node is also frozen briefly twice, and all nodes are down together for a long time.
    """

    def fault(action, victim, least_leases, most_leases):
        seconds = random.uniform(least_leases, most_leases) * lease_seconds
        return Fault(action, victim, seconds, random.uniform(0, 4))

    deadline = time.monotonic() + duration_seconds
    parts = [victim for victim in victims if victim != ALL_NODES]
    nodes = [part for part in parts if part.startswith("node")]
    while True:
        faults = [
            *(fault(action, part, 0.1, 2.5) for part in parts for action in ("kill", "freeze")),
            # A lease may be a third spent when its node freezes.
            *(fault("freeze briefly", node, 0.5, 0.65) for node in nodes * 2),
            fault("kill", ALL_NODES, 6, 9),
        ]
        random.shuffle(faults)
        for each in faults:
            if time.monotonic() >= deadline:
                return
            yield each
