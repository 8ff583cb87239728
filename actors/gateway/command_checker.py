"""Checks the items of producers' messages. A list that is slow to check is finished over many turns."""

import time
from collections.abc import Callable, Collection, Sequence

import msgspec

from ...broker import topology
from ...definitions.definition_reader import DefinitionCache
from ...definitions.pool_reader import read_pool
from ...definitions.window_reader import read_window
from ...messages.access_commands import AccessRequest
from ...messages.codec import decode_request
from ...messages.commands import (
    Change,
    Command,
    DeleteSchedule,
    PutPool,
    PutSchedule,
    PutWindow,
    Query,
    Selection,
    SharedCommand,
)
from ...messages.definition import Definition
from ...messages.errors import Refusal, located
from ...messages.features import Feature, newest_feature
from ...messages.identities import Principal
from ...messages.names import DEFAULT_NAMESPACE, schedule_key
from ...messages.requests import read_command
from ...rules.access import authorize, authorize_definition
from ...rules.times import check_times
from ...store.database import StoreError
from ...store.leases.levels import Levels
from ...store.shard.upstreams import Upstreams
from ..runtime.ingress import PendingRequest
from .graph_check import GraphCheck

# These count processor time. The first is for a list that has just come, while no other is unfinished.
_FIRST_SLICE_SECONDS = 0.25
_SLICE_SECONDS = 0.02

_ANSWERED_HERE = Query | AccessRequest

# The shared commands that carry a definition, each with the function that reads it.
_SHARED_READERS: dict[type[SharedCommand], Callable[[object], object]] = {
    PutWindow: read_window,
    PutPool: read_pool,
}


class Planned(msgspec.Struct, frozen=True, gc=False):
    command: Change | Query | AccessRequest
    key: str | None
    definition: Definition | None = None
    is_query: bool = False  # or another request that the gateway answers itself


class _Check:
    def __init__(self, pending: PendingRequest, levels: Levels, upstreams: Upstreams) -> None:
        self.pending = pending
        self.results: list[Planned | Refusal] = []
        self.keys: set[str] = set()
        self._definitions = DefinitionCache(lambda definition: check_times(definition.times))
        self._features = _FeatureCheck(levels)
        self._graph = GraphCheck(upstreams, pending.sender)

    def advance(self, seconds: float) -> bool:
        """Checks at least one item, and says whether all have been."""
        items, has_reply_to = self.pending.items, bool(self.pending.delivery.reply_to)
        end, earliest_end = time.thread_time() + seconds, time.monotonic() + seconds
        while len(self.results) < len(items):
            try:
                planned = _check(
                    items[len(self.results)], self._definitions, has_reply_to, self.pending.sender
                )
                self._features.check(planned)
                if planned.key and type(planned.command) in (PutSchedule, DeleteSchedule):
                    self._graph.check(planned.key, planned.definition)
                self.results.append(planned)
            except Refusal as refusal:
                # A copy, without the frames that it was raised through.
                self.results.append(type(refusal)(*refusal.problems, code=refusal.code))
            if time.monotonic() >= earliest_end and time.thread_time() >= end:  # the second is a system call
                break
        return len(self.results) == len(items)

    def must_follow(self, earlier: "_Check") -> bool:
        """Says whether both may be one sender's commands for one schedule, which keep their order."""
        senders = (None, self.pending.delivery.reply_to)
        return earlier.pending.delivery.reply_to in senders and not self.keys.isdisjoint(earlier.keys)


class CommandChecker:
    def __init__(self, levels: Levels, upstreams: Upstreams) -> None:
        self._levels = levels
        self._upstreams = upstreams
        self._unfinished: dict[str, _Check] = {}  # oldest first
        self._results: dict[str, list[Planned | Refusal]] = {}

    @property
    def unfinished(self) -> Collection[str]:
        """Returns the names of the requests that `advance` has yet to return."""
        return self._unfinished.keys()

    def check(self, pending: PendingRequest) -> bool:
        """Begins on a message, and says whether its results are ready."""
        check = _Check(pending, self._levels, self._upstreams)
        if self._unfinished:
            check.keys = _keys_in(pending.items)
        must_wait = any(map(check.must_follow, self._unfinished.values()))
        if not must_wait and check.advance(_SLICE_SECONDS if self._unfinished else _FIRST_SLICE_SECONDS):
            self._results[pending.name] = check.results
            return True
        if self._unfinished:
            pending.items = []  # decoded again when it is next, since a body is far smaller
        else:
            check.keys = _keys_in(pending.items)
        self._unfinished[pending.name] = check
        return False

    def advance(self) -> PendingRequest | None:
        """Works on the oldest unfinished message, and returns it if its results are ready."""
        check = next(iter(self._unfinished.values()), None)
        if check is None:
            return None
        pending = check.pending
        if not pending.items:
            body = decode_request(pending.delivery.body, pending.encoding)
            pending.items = body if pending.is_list else [body]
        if not check.advance(_SLICE_SECONDS):
            return None
        self._results[pending.name] = self._unfinished.pop(pending.name).results
        return pending

    def take_results(self, pending: PendingRequest) -> list[Planned | Refusal]:
        return self._results.pop(pending.name)


def _keys_in(items: Sequence[object]) -> set[str]:
    """Returns the schedules, windows and pools that unchecked items name."""
    names = (
        (item.get("namespace") or DEFAULT_NAMESPACE, item.get(noun))
        for item in items
        if isinstance(item, dict)
        for noun in ("schedule", "window", "pool")
    )
    return {
        schedule_key(space, name) for space, name in names if isinstance(space, str) and isinstance(name, str)
    }


def _check(item: object, definitions: DefinitionCache, has_reply_to: bool, sender: Principal) -> Planned:
    command = authorize(sender, read_command(item))
    if isinstance(command, PutSchedule):
        put = msgspec.structs.replace(command, definition={})
        definition = _read(command, definitions)
        if definition.after:
            authorize_definition(sender, definition)
        return Planned(put, schedule_key(command.namespace, command.schedule), definition)
    if isinstance(command, SharedCommand):
        _check_shared_definition(command)
        return Planned(command, command.key)
    key = None
    if isinstance(command, Command | Selection) and command.schedule is not None:
        key = schedule_key(command.namespace, command.schedule)
    is_query = isinstance(command, _ANSWERED_HERE)
    if is_query and not has_reply_to:
        raise Refusal(f"reply_to: a query needs this AMQP property, for example {topology.REPLIES_QUEUE}")
    return Planned(command, key, is_query=is_query)


def _read(command: PutSchedule, definitions: DefinitionCache) -> Definition:
    try:
        return definitions.read(command.definition)
    except Refusal as refusal:
        raise Refusal(
            *(f"{command.schedule}: {problem}" for problem in refusal.problems), code=refusal.code
        ) from None


def _check_shared_definition(command: SharedCommand) -> None:
    if read := _SHARED_READERS.get(type(command)):
        try:
            read(getattr(command, "definition", None))
        except Refusal as refusal:
            raise Refusal(*located(command.name, refusal), code=refusal.code) from None


class _FeatureCheck:
    """Keeps a command that uses a new feature from reaching a node that could not read it.

    It serves one message, and asks the store once for each feature that the message uses.
    """

    def __init__(self, levels: Levels) -> None:
        self._levels = levels
        self._refusals: dict[Feature, Refusal | None] = {}
        self._last_put: tuple[object, Feature | None] = None, None

    def check(self, planned: Planned) -> None:
        """Raises Refusal if a node is too old. Forwarded, the command would fail its whole batch there."""
        command = planned.command
        if isinstance(command, PutSchedule) and planned.definition is not None:
            feature = self._feature_of_put(command, planned.definition)
        else:
            feature = None if isinstance(command, _ANSWERED_HERE) else newest_feature(command, None)
        if feature is None:
            return
        if feature not in self._refusals:
            self._refusals[feature] = self._require(feature)
        if refusal := self._refusals[feature]:
            name = command.name if isinstance(command, SharedCommand) else getattr(command, "schedule", None)
            raise Refusal(f"{name}: {refusal}" if name else str(refusal), code=refusal.code)

    def _feature_of_put(self, put: PutSchedule, definition: Definition) -> Feature | None:
        """Returns the put's newest feature. One that differs only in its name and input has the same."""
        rest = msgspec.structs.replace(put, schedule="", request_id=None), definition.source
        if rest != self._last_put[0]:
            self._last_put = rest, newest_feature(put, definition)
        return self._last_put[1]

    def _require(self, feature: Feature) -> Refusal | None:
        try:
            self._levels.require(feature)
        except Refusal as refusal:
            return refusal
        except StoreError as error:
            return Refusal(str(error), code="unavailable")
        return None
