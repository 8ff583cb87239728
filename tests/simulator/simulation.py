"""One seed: a storm, a calm in which everything must settle, and then the audit."""

import contextlib
from pathlib import Path

from dueline.broker import topology
from dueline.messages.names import shard_of
from dueline.node.settings import Settings
from tests.simulator.auditor import Auditor
from tests.simulator.closing import audit, unsettled
from tests.simulator.faults import Faults
from tests.simulator.node import SimulatedNode
from tests.simulator.pipeline_checks import PipelineChecks
from tests.simulator.pipelines import Features, Pipelines
from tests.simulator.probes import watching
from tests.simulator.producers import Producers
from tests.simulator.requests import Requests
from tests.simulator.stage import BrokenPromise, Stage, Storm
from tests.simulator.store import AuditedStore, MemoryDatabase
from tests.simulator.tuning import BUFFER_SIZE, Tuning, applied
from tests.simulator.workers import Workers

# Room for a line of runs that each wait out a time-out or a back-off.
_MAX_CALM_SECONDS = 300
# The longest `upstream_timeout`, and the generator's sweep that then refills the buffer.
_SECONDS_A_WAIT = 30
_SECONDS_A_REFILL = 10
_LOOK_SECONDS = 4
_MAX_ROUNDS_AN_INSTANT = 2_000


class Simulation:
    def __init__(self, seed: int, folder: Path, features: Features | None = None) -> None:
        """An odd seed has pipelines, and draws their `features` unless those are given."""
        self.stage = stage = Stage(seed)
        self.has_pipelines = stage.has_pipelines = seed % 2 == 1
        self._features = features
        chance = stage.random
        self.storm = Storm(chance)
        self._is_bulk = stage.chance(0.6 if self.storm.has_outage else 0.06)
        self._tuning = Tuning(chance, is_bulk=self._is_bulk, has_pipelines=self.has_pipelines)
        # No storm is long enough to fill a real buffer.
        self._has_tiny_buffer = stage.chance(0.4 if self.storm.has_outage else 0.08)
        if self._has_tiny_buffer:
            self._tuning.constants[BUFFER_SIZE] = chance.choice((1, 4)) if self.storm.has_outage else 1
        self._settings = Settings(name="", lease_seconds=chance.choice((4.0, 4.0, 6.0, 10.0)))
        stage.note("settings", f"lease {self._settings.lease_seconds:g} s", self._tuning.constants)
        self.auditor = Auditor(stage, self._settings.lease_seconds)
        self.database = MemoryDatabase(folder)
        self.store = AuditedStore(
            self.database, 1 if self._is_bulk else chance.choice((1, 2, 2, 3)), self.auditor
        )
        self.nodes: list[SimulatedNode] = []

    def run(self) -> None:
        """Raises BrokenPromise, or whatever a handler raised."""
        stage, storm = self.stage, self.storm
        with contextlib.closing(self.store), applied(self._tuning.constants), watching(stage):
            self._populate()
            self._run_until(storm.last_due_time)
            while trouble := unsettled(self):
                if stage.steady_time > storm.last_due_time + storm.gap_seconds + self._calm_seconds():
                    raise BrokenPromise("everything settles", trouble)
                if checks := self.auditor.pipeline_checks:
                    self.producers.end_long_waits(checks.upstreams.long_waits())
                self._run_until(stage.steady_time + _LOOK_SECONDS)
            if dead := stage.broker.queues[topology.DEAD_QUEUE].history:
                raise BrokenPromise("valid requests are accepted", str(dead[0].headers))
            audit(self)

    def _calm_seconds(self) -> float:
        """In a tiny buffer, the late times of a catch-up wait for sweeps and upstreams one after another."""
        reached = self.stage.reached
        waits = reached["ledger missed: upstream_timeout"] + reached["upstreams: starts after a time-out"]
        held_back = sum(run.was_held_back for run in self.auditor.ledger.runs.values())
        seconds = waits * _SECONDS_A_WAIT + held_back * _SECONDS_A_REFILL
        return _MAX_CALM_SECONDS + (seconds if self._has_tiny_buffer else 0)

    def _populate(self) -> None:
        stage = self.stage
        faults = Faults(stage, self.nodes, self.storm)
        self.store.leases.clock = lambda: stage.clock.now + faults.store_error_seconds
        for place in range(stage.random.choice((1, 2, 2, 2, 2, 3, 3))):
            self.nodes.append(SimulatedNode(stage, self.store, place, self._settings, self._tuning))
        stage.owner_of = self._owner_of
        self.requests = Requests(stage, sends_unawaited=self._tuning.puts_off)
        count = 4 if self._is_bulk else stage.random.choice((2, 2, 3))
        given, has_tiny_buffer = (
            (stage, self.requests, self.storm, self.auditor.ledger),
            self._has_tiny_buffer,
        )
        if self.has_pipelines:
            features = self._features or Features.draw(stage.random)
            self.producers = Pipelines(*given, features, has_tiny_buffer=has_tiny_buffer)
        else:
            self.producers = Producers(*given, has_tiny_buffer=has_tiny_buffer)
        self.producers.begin(count)
        self.workers = Workers(stage, self.requests, self.producers, self.auditor)
        if self.has_pipelines:
            self.auditor.pipeline_checks = PipelineChecks(self)

    def is_whole(self) -> bool:
        """Says whether no fault is still at work, and every shard is served."""
        stage = self.stage
        queues = [queue for name, queue in stage.broker.queues.items() if name != topology.NOTICES]
        return (
            all(
                node.is_running and not (node.frozen or node.trap or node.lag_seconds > 2)
                for node in self.nodes
            )
            and sum(len(node.fences) for node in self.nodes) == self.store.shard_count
            and stage.clock.now >= stage.latest_reading
            and not any(
                q.is_held or q.is_refusing or q.is_missing or q.confirm_seconds or len(q) for q in queues
            )
        )

    def _owner_of(self, key: str) -> SimulatedNode | None:
        shard = shard_of(key, self.store.shard_count)
        return next((node for node in self.nodes if shard in node.fences), None)

    def _run_until(self, steady_time: float) -> None:
        stage, clock = self.stage, self.stage.clock
        outsiders, rounds = (stage, self.requests, self.workers), 0
        while stage.steady_time < steady_time:
            now = clock.now
            turns, soonest = [], min(stage.broker.deal(), now + _LOOK_SECONDS)
            for node in self.nodes:
                roles, time = node.ready_roles(now)
                turns += [(node, role) for role in roles]
                soonest = min(soonest, time)
            for outsider in outsiders:
                if (time := outsider.wake_time()) <= now:
                    turns.append((outsider, None))
                soonest = min(soonest, time)
            if not turns:
                clock.now, rounds = soonest, 0
                continue
            if (rounds := rounds + 1) > _MAX_ROUNDS_AN_INSTANT:
                raise BrokenPromise(
                    "everything settles", f"{[role for _, role in turns]} spin at one instant"
                )
            stage.random.shuffle(turns)
            for who, role in turns:
                if role is None:
                    who.take_turn()
                elif who.is_running and who.wake_time(role) <= clock.now:
                    who.take_turn(role)
