"""One chaos run: load, faults, calm, and the gathering of evidence."""

import contextlib
import time

from dueline.messages.states import OPEN_STATES
from dueline.sdk import Client
from tests.system.chaos.audit import audit
from tests.system.chaos.evidence import Disconnection, Evidence
from tests.system.chaos.installation import Installation
from tests.system.chaos.load import Load

_FAULTS_A_BACKFILL = 4
# A start whose order went missing is sent again after up to a minute.
_SETTLE_SECONDS = 90


def run_experiment(directory, choose_faults, *, lease_seconds, copies, cluster=False):
    """`choose_faults` is given the victims' names. Returns the evidence."""
    with contextlib.ExitStack() as stack:
        installation = Installation(stack, directory, lease_seconds, cluster=cluster)
        client = stack.enter_context(Client(installation.broker_url, timeout_seconds=60))
        load = Load(client, copies, heartbeat_timeout_seconds=lease_seconds)

        def while_dead(victim):
            if cluster and victim.startswith("rabbitmq"):
                load.await_fresh_successes()

        load.begin()
        for broker in installation.brokers:
            broker.save_declarations()
        began = time.monotonic()
        disconnections = []
        for number, fault in enumerate(choose_faults(list(installation.victims))):
            if number % _FAULTS_A_BACKFILL == 0:
                load.backfill()
            line = (
                f"{time.monotonic() - began:4.0f} s  {fault.action} {fault.victim} for {fault.seconds:.1f} s"
            )
            print(line, flush=True)
            pids, fault_time = installation.workers_cut_off_by(fault.victim), time.time()
            fault.inflict(installation.victims, while_dead)
            installation.await_health()
            if fault.victim.startswith("rabbitmq"):
                installation.await_work_from_every_worker()
            disconnections.append(Disconnection(pids, fault_time, time.time()))
            time.sleep(fault.calm_seconds)
        load.end()
        return _evidence_once_settled(installation, client, load, disconnections)


def _evidence_once_settled(installation, client, load, disconnections):
    """Deadlines are judged, and verdicts corrected, after the last run closes. Waiting mends no fault."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while True:
        time.sleep(0.5)
        is_late = time.monotonic() > deadline
        is_busy = time.time() < load.possibly_last or client.list_runs(state=[*OPEN_STATES], limit=1).items
        if is_busy and not is_late:
            continue
        runs = list(client.iter_runs(limit=1000))
        evidence = Evidence(
            load.definitions,
            load.due_times(runs),
            load.backfilled_times,
            runs,
            violations=list(client.iter_violations(limit=1000)),
            disconnections=disconnections,
            steps=installation.steps_of(runs),
            pool_slots=load.pool_slots,
            pools=client.list_pools(),
            **installation.observations(),
        )
        if is_late or not any(audit(evidence).values()):
            return evidence
