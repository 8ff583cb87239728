"""The seeded schedules, and the commands that people send about them."""

import itertools
import random
from dataclasses import dataclass, field

from dueline.broker import topology
from tests.simulator.ledger import Ledger
from tests.simulator.requests import Requests
from tests.simulator.stage import Stage, Storm
from tests.support.world_clock import ORIGIN, at

_POLICIES = ("skip", "buffer_one", "buffer_all", "cancel_other", "terminate_other", "allow_all")
_COMMANDS = ("edit", "edit", "pause", "delete", "trigger", "trigger", "backfill", "cancel")
_COUNTED_KEYS = {"jitter", "retry", "sla", "max_running", "remaining_actions", "steps", "after", "pool"}


@dataclass
class Repair:
    """A `rerun` or a `skip` that was sent."""

    time: int
    fields: dict
    is_of_trigger: bool = False
    # Set once it has been accepted.
    run_ids: list[str] | None = None


@dataclass
class Plan:
    """One schedule, as its owner knows it. Times are seconds since the origin."""

    name: str
    protocol: str
    claims: bool
    # Whether its resumes ask to catch up. If so, its edits leave the times alone.
    catches_up: bool
    end: int
    has_tiny_buffer: bool = False
    # Whether it leaves all the times of an outage to `overlap`, as the defaults do.
    is_plain: bool = False
    # Each definition that was sent. Its `description` is its place in this list.
    definitions: list[dict] = field(default_factory=list)
    triggers_sent: int = 0
    triggered: list[str] = field(default_factory=list)
    backfills: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    # The latest that the clock had ever read when each was answered.
    backfills_answered: dict[str, float] = field(default_factory=dict)
    was_deleted: bool = False
    pauses_sent: int = 0
    resumes_sent: int = 0

    namespace: str = "default"
    has_steps: bool = False
    upstreams: list["Plan"] = field(default_factory=list)
    reruns: list[Repair] = field(default_factory=list)
    skips: list[Repair] = field(default_factory=list)
    # The `until` of each pause that has one, by its note.
    pause_ends: dict[str, int] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def address(self) -> dict:
        return {"schedule": self.name} | (
            {} if self.namespace == "default" else {"namespace": self.namespace}
        )

    def times(self, definition: dict, after: float, until: float) -> list[int]:
        """By arithmetic alone: none of Dueline's search is used."""
        every, offset = definition["every"], definition["offset"]
        first, last = int(after) + 1, int(min(until, ORIGIN + self.end))
        return list(range(first + (offset - first) % every, last + 1, every))


class Producers:
    def __init__(
        self, stage: Stage, requests: Requests, storm: Storm, ledger: Ledger, *, has_tiny_buffer: bool
    ) -> None:
        """Backfills and watched jobs are promised nothing in a buffer smaller than a storm's due times."""
        self._may_backfill = not has_tiny_buffer
        self._stage = stage
        self._requests = requests
        self._storm = storm
        self._ledger = ledger
        self._request_ids = map(str, itertools.count())
        self.started_run_ids: list[str] = []
        self.plans: list[Plan] = []

    def begin(self, count: int) -> None:
        """Draws the schedules, and what will be done to them."""
        stage = self._stage
        for name in stage.random.sample("abcdefgh", count):
            stage.after(0, self._edit, self._add_plan(name))
        self._plan_commands(stage.random.randint(1, 6))

    def _add_plan(self, name: str, namespace: str = "default") -> Plan:
        stage, storm, has_tiny_buffer = self._stage, self._storm, not self._may_backfill
        protocol = stage.random.choice(("dueline",) * 6 + ("send", "dueline" if has_tiny_buffer else "watch"))
        claims = protocol == "dueline" and stage.chance(0.5)
        plan = Plan(name, protocol, claims, stage.chance(0.3), storm.last_due_time, has_tiny_buffer)
        plan.is_plain = storm.has_outage and protocol != "watch" and stage.chance(0.4)
        plan.namespace = namespace
        self.plans.append(plan)
        self._ledger.sent[plan.key] = plan.definitions
        return plan

    def _plan_commands(self, count: int, kinds: tuple[str, ...] = _COMMANDS) -> None:
        chance = self._stage.random
        for _ in range(count):
            action = getattr(self, f"_{chance.choice(kinds)}")
            self._stage.after(self._storm.moment(), action, chance.choice(self.plans))

    def _send(
        self, plan: Plan, kind: str, on_result=lambda result: None, *, may_be_refused: bool = False, **fields
    ) -> None:
        """With `may_be_refused`, the command depends on a state that may have passed when it arrives."""
        self._stage.note(f"command {kind}", plan.key, fields)
        address = {} if kind == "rerun" and "run_id" in fields else plan.address
        body = {"type": kind, **address, "request_id": next(self._request_ids), **fields}

        def on_reply(reply: dict) -> None:
            if reply["ok"]:
                on_result(reply["result"])
            elif may_be_refused:
                self._stage.note(f"command {kind} refused", reply["error"]["message"])

        self._requests.send(topology.COMMANDS, body, on_reply, may_be_refused=may_be_refused)

    def _edit(self, plan: Plan) -> None:
        definition = self._definition(plan)
        plan.definitions.append(definition)
        for feature in definition.keys() & _COUNTED_KEYS:
            self._stage.reached[f"schedule with {feature}"] += 1
        for key in ("overlap", "backend", "protocol"):
            self._stage.reached[f"schedule with {key} {definition[key]}"] += 1
        self._send(plan, "put_schedule", definition=definition)

    def _definition(self, plan: Plan) -> dict:
        return _draw_definition(self._stage.random, plan)

    def _pause(self, plan: Plan) -> None:
        plan.pauses_sent += 1
        self._send(plan, "pause", may_be_refused=bool(plan.pause_ends))
        self._stage.after(self._stage.random.uniform(0, 12), self._resume, plan)

    def _resume(self, plan: Plan) -> None:
        plan.resumes_sent += 1
        self._send(plan, "resume", catch_up=plan.catches_up)

    def _delete(self, plan: Plan) -> None:
        plan.was_deleted = True
        self._send(plan, "delete_schedule")
        self._stage.after(self._stage.random.uniform(0, 8), self._edit, plan)

    def _trigger(self, plan: Plan) -> None:
        if plan.protocol != "watch":
            plan.triggers_sent += 1
            overlap = self._stage.random.choice((None, None, *_POLICIES))
            self._send(
                plan, "trigger", lambda result: plan.triggered.append(result["run_id"]), overlap=overlap
            )

    def _backfill(self, plan: Plan) -> None:
        if plan.protocol != "watch" and self._may_backfill:
            first = self._stage.random.randint(-20, 20)
            last = first + self._stage.random.randint(5, 18)

            def remember(result: dict) -> None:
                suffix = result["backfill_id"].rpartition("~")[2]
                plan.backfills[suffix] = first, last, result["left_out"]
                plan.backfills_answered[suffix] = self._stage.latest_reading

            self._send(plan, "backfill", remember, **{"from": at(first), "to": at(last)})

    def _cancel(self, plan: Plan) -> None:
        if its := [run_id for run_id in self.started_run_ids if run_id.startswith(f"{plan.key}@")]:
            self._send(plan, "cancel_run", run_id=its[-1], terminate=self._stage.chance(0.5))


def _draw_definition(chance: random.Random, plan: Plan) -> dict:
    every = chance.randint(3, 11)
    definition = {"every": every, "offset": chance.randrange(every)}
    if plan.definitions and (plan.catches_up or plan.protocol == "watch" or chance.random() < 0.5):
        definition = {key: plan.definitions[-1][key] for key in definition}
    definition |= {
        "description": str(len(plan.definitions)),
        "end": at(plan.end),
        "protocol": plan.protocol,
        "backend": chance.choice(("v1", "v2", "v2", "v2")),
        "overlap": chance.choice(("skip", *_POLICIES)),
        "queue": "claiming" if plan.claims else "mixed",
        "claims": plan.claims,
        "heartbeat_timeout": 6,
    }

    def sometimes(probability: float, **keys: object) -> None:
        if chance.random() < probability:
            definition.update(keys)

    # Without claims, only a time-out ends a run whose start was lost.
    sometimes(0.4 if plan.claims else 1, timeout=chance.choice((3, 3, 5, 9, 14)))
    sometimes(0.3, jitter=chance.randint(1, 6))
    # The last time of a watched job is awaited for the whole window.
    sometimes(1 if plan.protocol == "watch" else 0.5, catchup_window=chance.choice((10, 14)))
    sometimes(0.35, catchup=chance.choice(("latest", "each")))
    sometimes(0.1, remaining_actions=chance.randint(1, 4))
    sometimes(0.08, pause_on_failure=True)
    if definition["overlap"] == "allow_all":
        sometimes(0.4, max_running=chance.randint(1, 2))
    if plan.protocol == "dueline":
        sometimes(0.4, retry={"tries": chance.randint(2, 3), "backoff": chance.randint(1, 3)})
    if plan.protocol != "send":
        start = chance.randint(1, 4)
        sla = {
            "expected_start_time": f"+{start}s",
            "expected_end_time": f"+{chance.randint(start + 1, 8)}s",
        }
        if chance.random() < 0.3:
            sla["steps"] = {"load": {"expected_end_time": f"+{chance.randint(2, 5)}s"}}
        sometimes(0.5, sla=sla)
    if plan.is_plain:
        for key in ("catchup", "catchup_window", "remaining_actions"):
            definition.pop(key, None)
        definition["backend"] = "v2"
    return definition
