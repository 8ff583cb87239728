"""Schedules that fire every second, and an SDK worker, both of which outlast an outage."""

import contextlib
import math
import time
from collections import Counter

from dueline.messages.states import OPEN_STATES
from dueline.sdk import Client, DuelineError
from tests.support.plain_client import PlainClient
from tests.support.waiting import until
from tests.system.chaos.evidence import read_journal
from tests.system.chaos.worker_process import WorkerProcess

DEFINITION = {
    "every": "1s",
    "overlap": "allow_all",
    "claims": True,
    "task": "job",
    "input": {"longest_seconds": 0, "failure_rate": 0},
    # A completion that an operator has purged leaves a run that is lost, and tried again.
    "heartbeat_timeout": "5s",
    "retry": {"tries": 10, "backoff": "100ms"},
}
# Enough to give each of up to six shards some.
NAMES = [f"clock-{number}" for number in range(12)]


class SteadyLoad:
    def __init__(self, broker_url, client, worker):
        self.client = client
        self._broker_url = broker_url
        self._worker = worker
        results = client.put_schedules(dict.fromkeys(NAMES, DEFINITION))
        assert not any(isinstance(result, DuelineError) for result in results.values()), results
        self._first = math.ceil(time.time())

    def assert_unharmed(self):
        """Every schedule fires again, every due time so far has succeeded, and no try has run twice."""
        last = math.ceil(time.time())

        def has_caught_up():
            time.sleep(0.1)
            fired = {run.schedule for run in self.client.iter_runs(since=last, limit=1000)}
            return fired >= set(NAMES) and not self.client.list_runs(state=[*OPEN_STATES], until=last).items

        until(has_caught_up, seconds=60, what="every due time so far to have an outcome")
        runs = list(self.client.iter_runs(since=self._first, until=last, limit=1000))
        outcomes = [(r.schedule, int(r.nominal_time.timestamp()), r.state) for r in runs if not r.manual]
        due = [(name, time, "succeeded") for name in NAMES for time in range(self._first, last + 1)]
        assert sorted(outcomes) == sorted(due)

        executions = read_journal(self._worker.journal)
        assert set(Counter((each.run_id, each.try_number) for each in executions).values()) == {1}
        assert {run.result for run in runs} <= {each.token for each in executions}
        with PlainClient(self._broker_url) as plain:
            assert plain.channel.queue_declare("dueline.dead", passive=True).method.message_count == 0


@contextlib.contextmanager
def steady_load(broker_url, directory):
    worker = WorkerProcess(broker_url, directory, "worker")
    worker.start()
    try:
        with Client(broker_url) as client:
            load = SteadyLoad(broker_url, client, worker)
            until(lambda: read_journal(worker.journal), what="the worker's first job")
            yield load
    finally:
        worker.kill()
