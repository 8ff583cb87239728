"""Three nodes, two workers, RabbitMQ and PostgreSQL, each of which can be killed or frozen."""

import contextlib

import msgpack
import pika

from dueline.rules.runs.run_records import run_record
from dueline.store.opening import open_store
from tests.support.fragile_broker import FragileBroker, broker_cluster
from tests.support.node import NodeProcess
from tests.support.postgres import PrivatePostgres
from tests.support.waiting import until
from tests.system.chaos.evidence import read_journal
from tests.system.chaos.faults import ALL_NODES
from tests.system.chaos.worker_process import WorkerProcess

SHARDS = 6
_TAP_QUEUE = "chaos.controls"


class _AllNodes:
    def __init__(self, nodes):
        self._nodes = nodes

    def kill(self):
        for node in self._nodes:
            node.kill()

    def start(self):
        for node in self._nodes:
            node.start(wait=False)


class Installation:
    def __init__(self, stack: contextlib.ExitStack, directory, lease_seconds, *, cluster):
        if cluster:
            brokers = stack.enter_context(broker_cluster(directory))
        else:
            brokers = [stack.enter_context(FragileBroker(directory / "rabbitmq"))]
        self.brokers = brokers
        postgres = stack.enter_context(PrivatePostgres())
        self._store_url = postgres.url()
        # In a cluster each node has a member of its own, and loses its broker when that one goes.
        urls = [brokers[number % len(brokers)].url for number in range(3)]
        self.broker_url = urls[0]
        flags = ("--shards", str(SHARDS), "--lease", str(lease_seconds))
        self.nodes = [
            NodeProcess(url, directory, *flags, store=postgres.url(), name=f"node-{number}")
            for number, url in enumerate(urls)
        ]
        self.workers = [WorkerProcess(url, directory, f"worker-{n}") for n, url in enumerate(urls[:2])]
        for node in self.nodes:
            stack.callback(node.start(wait=False).kill)
        for worker in self.workers:
            worker.start()
            stack.callback(worker.kill)
        self.victims = {
            **{f"node-{number}": node for number, node in enumerate(self.nodes)},
            **{f"worker-{number}": worker for number, worker in enumerate(self.workers)},
            **({"rabbitmq-1": brokers[1], "rabbitmq-2": brokers[2]} if cluster else {"rabbitmq": brokers[0]}),
            "postgres": postgres,
            ALL_NODES: _AllNodes(self.nodes),
        }
        self.terminated_tries = set()
        self.await_health()
        with self._channel() as channel:
            channel.queue_declare(_TAP_QUEUE, durable=True, arguments={"x-queue-type": "quorum"})
            channel.queue_bind(_TAP_QUEUE, "dueline.control", "default")

    def await_health(self):
        for node in self.nodes:
            node.await_ready()
        until(
            lambda: all(node.metric("dueline_shards_owned") == SHARDS / 3 for node in self.nodes),
            what="the shards to even out",
        )
        assert all(worker.process.poll() is None for worker in self.workers), "a worker exited"

    def await_work_from_every_worker(self):
        """One worker alone could keep the ledger in order, and hide that the other never came back."""
        sizes = {worker.journal: worker.journal.stat().st_size for worker in self.workers}
        until(
            lambda: all(journal.stat().st_size > size for journal, size in sizes.items()),
            seconds=90,
            what="every worker to run a job",
        )

    def workers_cut_off_by(self, victim):
        """Returns the ids of the worker processes that cannot report while this victim is down."""
        if victim.startswith("rabbitmq"):
            return {worker.process.pid for worker in self.workers}
        return {worker.process.pid for worker in self.workers if worker is self.victims[victim]}

    def steps_of(self, runs):
        """Reads the steps from the store, since a listing leaves out their earlier tries and results."""
        step_ids = [step.run_id for run in runs for step in run.steps.values()]
        with contextlib.closing(open_store(self._store_url)) as store:
            return [
                run_record(run_id.partition("@")[0], step)
                for run_id, step in store.ledger.load(step_ids).items()
            ]

    def observations(self):
        """The part of the evidence that Dueline did not write."""
        with self._channel() as channel:
            while body := channel.basic_get(_TAP_QUEUE, auto_ack=True)[2]:
                control = msgpack.unpackb(body)
                if control["type"] == "terminate":
                    self.terminated_tries.add((control["run_id"], control["try_number"]))
            dead_letters = channel.queue_declare("dueline.dead", passive=True).method.message_count
        return {
            "executions": [each for worker in self.workers for each in read_journal(worker.journal)],
            "terminated_tries": self.terminated_tries,
            "killed_pids": {pid for worker in self.workers for pid in worker.killed_pids},
            "dead_letters": dead_letters,
            "node_faults": [fault for node in self.nodes for fault in node.faults()],
        }

    @contextlib.contextmanager
    def _channel(self):
        with pika.BlockingConnection(pika.URLParameters(self.broker_url)) as connection:
            yield connection.channel()
