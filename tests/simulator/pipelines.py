"""The schedules of a seed with pipelines, and the commands that people send about them."""

import random
from typing import NamedTuple

from tests.simulator import graphs
from tests.simulator.ledger import Ledger, is_trigger, key_of
from tests.simulator.producers import Plan, Producers, Repair
from tests.simulator.requests import Requests
from tests.simulator.shared_limits import LABELS, Pools, Windows
from tests.simulator.stage import Stage, Storm
from tests.support.world_clock import ORIGIN, at

_MAX_CLOCK_LEAD_SECONDS = 60
# Each gives the upstreams of each schedule, by their places.
_SHAPES = {
    "a chain": ((), (0,), (1,)),
    "a fan-out": ((), (0,), (0,)),
    "a join": ((), (), (0, 1)),
    "a triangle": ((), (0,), (0, 1)),
    "a diamond": ((), (0,), (0,), (1, 2)),
}


class Features(NamedTuple):
    """What a seed uses. Each has some of them, so that one does not always hide another."""

    steps: bool = False
    upstreams: bool = False
    pools: bool = False
    windows: bool = False

    @classmethod
    def draw(cls, chance: random.Random) -> "Features":
        while not any(drawn := [chance.random() < 0.45 for _ in cls._fields]):
            pass
        return cls(*drawn)


class Pipelines(Producers):
    def __init__(
        self, stage: Stage, requests: Requests, storm: Storm, ledger: Ledger, features: Features, **options
    ) -> None:
        super().__init__(stage, requests, storm, ledger, **options)
        self.features = features
        self._with_celery = stage.chance(0.4)
        self.pools = Pools(stage, requests, storm)
        self.windows = Windows(stage, requests, storm)

    def begin(self, count: int) -> None:
        stage, chance, features = self._stage, self._stage.random, self.features
        shape = ((),) * count
        if features.upstreams:
            name = chance.choice((*_SHAPES, "a diamond"))
            stage.note(f"graph of schedules: {name}")
            shape = _SHAPES[name]
        if features.pools:
            self.pools.begin()
        if features.windows:
            self.windows.begin()
        for place, name in enumerate(chance.sample("abcdefgh", len(shape))):
            plan = self._add_plan(name, "other" if stage.chance(0.2) else "default")
            plan.upstreams = [self.plans[each] for each in shape[place]]
            is_upstream = any(place in each for each in shape)
            if (plan.protocol == "send" and is_upstream) or (plan.protocol == "watch" and plan.upstreams):
                plan.protocol = "dueline"
            plan.has_steps = features.steps and plan.protocol == "dueline" and stage.chance(0.65)
            # Now and then an upstream is put after its dependants.
            is_late = is_upstream and stage.chance(0.08)
            stage.after(chance.uniform(1, 10) if is_late else 0, self._edit, plan)
        self._plan_commands(chance.randint(1, 5))
        repairs = ("rerun", "rerun", "rerun", "skip", "skip") + ("pause_until",) * 2 * features.windows
        self._plan_commands(chance.randint(0, 4), repairs)

    def _definition(self, plan: Plan) -> dict:
        chance, definition = self._stage.random, super()._definition(plan)
        pools = self.pools.names_in(plan.namespace) if plan.protocol != "watch" else ()
        definition |= graphs.draw_pool(chance, pools, 0.7) | graphs.draw_upstreams(chance, plan)
        if plan.has_steps and chance.random() < 0.93:
            definition["steps"] = graphs.draw_steps(chance, definition, pools, with_celery=self._with_celery)
        if self.features.windows:
            is_kept = plan.definitions and chance.random() < 0.8
            definition["labels"] = plan.definitions[-1]["labels"] if is_kept else chance.choice(LABELS)
        return definition

    def _cancel(self, plan: Plan) -> None:
        """Cancels any open row: a run that waits, one that has begun, or a step."""
        if its := [run for run in self._ledger.open_runs.values() if key_of(run) == plan.key]:
            self._cancel_run(plan, self._stage.random.choice(its).run_id)

    def _cancel_run(self, plan: Plan, run_id: str) -> None:
        self._send(plan, "cancel_run", run_id=run_id, terminate=self._stage.chance(0.5))

    def _rerun(self, plan: Plan) -> None:
        stage, chance = self._stage, self._stage.random
        if plan.upstreams and stage.chance(0.6):
            plan = self.plans[0]
        rows = [run for run in self._ledger.runs.values() if key_of(run) == plan.key and not run.step]
        rows = [run for run in rows if not run.is_open and run.count == 1]
        if not rows or plan.protocol == "watch" or not self._may_backfill:
            return
        run = chance.choice([run for run in rows if run.state != "succeeded" or stage.chance(0.5)] or rows)
        fields = {"downstream": self.features.upstreams and stage.chance(0.75)}
        if (steps := self._ledger.definition(plan.key).get("steps")) and stage.chance(0.3):
            fields["steps"] = [chance.choice(list(steps))]
        if is_trigger(run):
            plan.triggers_sent += 1
        if is_trigger(run) or stage.chance(0.5):
            fields["run_id"] = run.run_id
        else:
            fields["time"] = at(run.nominal_time - ORIGIN)
        plan.reruns.append(rerun := Repair(run.nominal_time, fields, is_of_trigger=is_trigger(run)))

        def remember(result: dict) -> None:
            rerun.run_ids = result["run_ids"]
            plan.triggered += result["run_ids"] if rerun.is_of_trigger else []

        self._send(plan, "rerun", remember, may_be_refused=True, **fields)

    def _skip(self, plan: Plan) -> None:
        """Skips a time that holds up a dependant, or any that is near."""
        stage, now = self._stage, self._stage.clock.now
        blockers = [
            r.blocked_by for r in self._ledger.open_runs.values() if r.blocked_by in self._ledger.runs
        ]
        if blockers and stage.chance(0.6):
            blocker = self._ledger.runs[stage.random.choice(blockers)]
            plan = next(each for each in self.plans if each.key == key_of(blocker))
            times = [blocker.nominal_time]
        else:
            times = plan.times(plan.definitions[-1], now - 8, now + 12) if plan.definitions else []
        if times:
            time = stage.random.choice(times)
            plan.skips.append(skip := Repair(time, {"time": at(time - ORIGIN)}))

            def remember(result: dict) -> None:
                skip.run_ids = [result["run_id"]]

            self._send(plan, "skip", remember, may_be_refused=True, **skip.fields)

    def _pause_until(self, plan: Plan) -> None:
        """Sometimes a person ends the pause early and makes another, which must outlast the first's end."""
        stage = self._stage
        seconds, note = stage.random.randint(3, 12), f"pause {len(plan.pause_ends)}"
        # An end that was read off a clock in a leap would rightly be an hour away after its return.
        now = min(stage.clock.now, ORIGIN + stage.steady_time + _MAX_CLOCK_LEAD_SECONDS)
        plan.pause_ends[note] = until = int(now) + seconds
        plan.pauses_sent += 1
        self._send(plan, "pause", may_be_refused=True, until=at(until - ORIGIN), note=note)
        if stage.chance(0.4):
            stage.after(1, self._resume, plan)
            stage.after(2, self._pause, plan)

    def end_long_waits(self, run_ids: list[str]) -> None:
        """Cancels runs that would rightly wait for a day or more, and opens the pools that are shut."""
        if not self._requests.unanswered:
            for run_id in run_ids:
                self._cancel_run(next(p for p in self.plans if run_id.startswith(f"{p.key}@")), run_id)
            self.pools.open_all()
