"""Notices as a node writes them, and a `notify` with the clock in the test's hands."""

import json

import msgspec

from dueline.broker import topology
from dueline.messages.instants import format_instant
from dueline.rules.paging.paging import Paging, PagingState
from dueline.rules.paging.reading import read_notice

_OPENING = ("RUN_FAILED", "RUN_MISSED", "SCHEDULE_PAUSED", "SLA_ALARM", "SLA_AT_RISK")


class Node:
    """Numbers each schedule's notices, and says in each how its incident stands."""

    def __init__(self):
        self._sequence = 0
        self._open = {}

    def notice(self, kind="RUN_FAILED", schedule="job", **fields):
        self._sequence += 1
        key = f"default/{schedule}#{'deadlines' if kind.startswith('SLA') else 'runs'}"
        state = self._open.pop(key, None) or {"first_sequence": self._sequence, "count": 0, "kinds": []}
        if is_open := kind in _OPENING:
            kinds = sorted({*state["kinds"], kind.lower().replace("_", ".", 1)})
            state = self._open[key] = state | {"count": state["count"] + 1, "kinds": kinds}
        incident = state | {
            "key": key,
            "open": is_open,
            "since": format_instant(0),
            "sequence": self._sequence,
        }
        about = {"namespace": "default", "schedule": schedule, "on_failure": True}
        return {"type": kind, "message": f"{schedule} {kind}", **about, "incident": incident, **fields}


class Notify:
    """`told` has what a chat room got, and `open` the incidents that a pager has open."""

    def __init__(self, **settings):
        self._settings = settings
        self.paging = Paging(**settings)
        self.now = 0.0
        self.told, self.quiet, self.open = [], [], set()

    def take(self, *notices):
        for notice in notices:
            self._deliver(self.paging.take(read_notice(notice), self.now))

    def advance(self, seconds):
        end = self.now + seconds
        while (time := self.paging.wake_time()) <= end:
            self.now = max(self.now, time)
            self._deliver(self.paging.due(self.now))
        self.now = end

    def restart(self):
        state = msgspec.json.decode(msgspec.json.encode(self.paging.state), type=PagingState)
        self.paging = Paging(**self._settings, state=state, started_time=self.now)

    def lose_state(self):
        self.paging = Paging(**self._settings, started_time=self.now)

    def actions(self, target="default"):
        return [page.action for name, page in self.told if name == target]

    def titles(self):
        return [page.title for _, page in self.told]

    def _deliver(self, pages):
        for target, page in pages:
            (self.quiet if page.is_quiet else self.told).append((target, page))
            if page.action != "inform":
                (self.open.discard if page.action == "close" else self.open.add)((target, page.incident))


def published(world):
    return [json.loads(message.body) for message in world.broker.queues[topology.NOTICES].history]


def story(world):
    """Each notice's type, with its resolution if it has one, and whether its incident is open after it."""
    return [
        (" ".join(filter(None, (each["type"], each.get("resolution")))), each["incident"]["open"])
        for each in published(world)
        if each["incident"]
    ]
