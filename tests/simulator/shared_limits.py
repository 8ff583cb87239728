"""The seeded pools and windows, and the commands that people send about them."""

import itertools
from dataclasses import dataclass, field

from dueline.broker import topology
from tests.simulator.requests import Requests
from tests.simulator.stage import Stage, Storm
from tests.support.world_clock import at

LABELS = ({"db": "main"}, {"db": "main"}, {"db": "main", "team": "x"}, {"db": "other"})
_NAMESPACES = ("default", "default", "default", "other")


@dataclass
class Shared:
    """One pool or window, as its owner knows it."""

    namespace: str
    name: str
    # Each definition that was sent. Its `description` is its place in this list.
    definitions: list[dict] = field(default_factory=list)
    # The definition that is surely in force, since it was answered and no other command is about.
    in_force: dict | None = None
    unanswered: int = 0
    is_in_doubt: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class _Owner:
    noun: str

    def __init__(self, stage: Stage, requests: Requests, storm: Storm) -> None:
        self._stage = stage
        self._requests = requests
        self._storm = storm
        self._request_ids = (f"{self.noun}{number}" for number in itertools.count())
        self.all: list[Shared] = []

    def _put(self, shared: Shared, definition: dict) -> None:
        shared.definitions.append(definition := {**definition, "description": str(len(shared.definitions))})
        self._send(shared, "put", definition=definition)

    def _delete(self, shared: Shared) -> None:
        self._send(shared, "delete")

    def _send(self, shared: Shared, verb: str, **fields) -> None:
        kind = f"{verb}_{self.noun}"
        self._stage.note(f"command {kind}", shared.key, fields)
        # Two commands that are about at once may be applied in either order.
        shared.in_force, shared.is_in_doubt = None, shared.unanswered > 0
        shared.unanswered += 1

        def on_reply(reply: dict) -> None:
            self._stage.note(f"answer to {kind}", shared.key, reply["ok"])
            shared.unanswered -= 1
            shared.in_force = None if shared.is_in_doubt or shared.unanswered else fields.get("definition")

        address = {"namespace": shared.namespace, self.noun: shared.name}
        body = {"type": kind, **address, "request_id": next(self._request_ids), **fields}
        self._requests.send(topology.COMMANDS, body, on_reply)


class Pools(_Owner):
    noun = "pool"

    def begin(self) -> None:
        stage, chance = self._stage, self._stage.random
        self.all = [Shared("default", name) for name in chance.sample("wxyz", chance.choice((1, 1, 2)))]
        # Only its namespace tells it from the first.
        self.all.append(Shared("other", self.all[0].name))
        for pool in self.all:
            stage.after(chance.uniform(1, 12) if stage.chance(0.15) else 0, self._edit, pool)
        for _ in range(chance.randint(0, 3)):
            action = chance.choice((self._edit, self._edit, self._delete))
            stage.after(self._storm.moment(), action, chance.choice(self.all[:-1]))

    def names_in(self, namespace: str) -> list[str]:
        return [pool.name for pool in self.all if pool.namespace == namespace]

    def open_all(self) -> None:
        for pool in self.all:
            if pool.is_in_doubt or (pool.in_force or {}).get("slots") == 0:
                self._put(pool, {"slots": 2})

    def _edit(self, pool: Shared) -> None:
        chance = self._stage.random
        limits = {
            "slots": chance.choice((1, 1, 1, 2, 2, 2, 3, 0)),
            "rate": f"{chance.choice((30, 60, 120))}/m",
        }
        keys = chance.choice((["slots"], ["slots"], ["slots"], ["rate"], ["rate"], ["slots", "rate"]))
        self._put(pool, {key: limits[key] for key in keys})


class Windows(_Owner):
    noun = "window"

    def begin(self) -> None:
        stage, chance = self._stage, self._stage.random
        for name in chance.sample("mn", chance.choice((1, 1, 2))):
            self.all.append(window := Shared(chance.choice(_NAMESPACES), name))
            stage.after(self._storm.moment() if stage.chance(0.5) else 0, self._edit, window)
        for _ in range(chance.randint(0, 2)):
            stage.after(
                self._storm.moment(), chance.choice((self._edit, self._delete)), chance.choice(self.all)
            )

    def _edit(self, window: Shared) -> None:
        stage, chance = self._stage, self._stage.random
        definition = {"duration": chance.randint(4, 14), "during": chance.choice(("defer", "defer", "skip"))}
        if stage.chance(0.25):
            definition["cron"] = "* * * * *"
        else:
            definition["start"] = at(int(stage.steady_time) + chance.choice((-2, 0, 1, 3, 6, 12)))
        if stage.chance(0.6):
            definition["labels"] = chance.choice(LABELS)
        if stage.chance(0.3):
            definition["waive_deadlines"] = True
        self._put(window, definition)
