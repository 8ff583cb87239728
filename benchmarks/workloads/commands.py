"""Many `true` commands, ten at a time: through `dueline worker`, and through `xargs`."""

import subprocess
import sys
import time
from collections.abc import Iterator

from harness.load import put_all
from harness.node_process import DUELINE
from harness.processes import running
from suite.lab import Lab
from suite.plan import DAY_SECONDS
from suite.results import Figures
from suite.trial import instant_after_puts, sleep_until
from systems.node import await_closed, fresh_node, warm_up
from systems.sdk_worker import TASK

_CONCURRENCY = "10"
# Asking the node whether they have ended takes CPU from the commands, and nothing polls `xargs`.
_UNPOLLED_SECONDS_EACH = 0.002


def commands(lab: Lab, system: str) -> Iterator[Figures]:
    count = lab.sized(1_000, 20)
    measure = _through_xargs if system == "xargs" else _through_worker
    for seconds in measure(lab, count):
        yield {"commands": count, "seconds": seconds}


def _through_xargs(lab: Lab, count: int) -> Iterator[float]:
    for _ in lab.rounds():
        began = time.perf_counter()
        subprocess.run(["xargs", "-P", _CONCURRENCY, "-n", "1", "true"], input=b"x\n" * count, check=True)
        yield time.perf_counter() - began


def _through_worker(lab: Lab, count: int) -> Iterator[float]:
    """Yields the time from the due instant until the last command has ended, in one installation."""
    with fresh_node(lab) as (node, client), lab.directory() as directory:
        (directory / "jobs.toml").write_text(f'[tasks.{TASK}]\ncommand = ["true"]\n')
        worker = [sys.executable, *DUELINE, "worker", "jobs.toml"]
        worker += ["--broker", node.broker_url, "--concurrency", _CONCURRENCY]
        with running(worker, directory / "worker.log") as pid:
            warm_up(node, client)
            for number in lab.rounds():
                due = instant_after_puts(lab, count)
                daily = {"every": DAY_SECONDS, "offset": due % DAY_SECONDS, "task": TASK}
                put_all(client, {f"job-{number}-{n}": daily for n in range(count)})
                sleep_until(due - 0.5)
                with lab.profiling(node.pid, pid):
                    sleep_until(due + count * _UNPOLLED_SECONDS_EACH)
                    await_closed(node, 1 + count * (number + 1))
                runs = [run for run in client.iter_runs() if run.schedule.startswith(f"job-{number}-")]
                closed = [run.close_time for run in runs if run.state == "succeeded" and run.close_time]
                if len(closed) != count:
                    raise RuntimeError(f"only {len(closed)} of {count} commands succeeded")
                yield max(closed).timestamp() - due
