"""Applies the commands for windows, and holds each answer back until every shard obeys the change."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...broker import topology
from ...broker.transport import Outgoing
from ...definitions.window_reader import read_window
from ...messages.commands import DeleteWindow, PutWindow
from ...messages.errors import Refusal
from ...messages.internal import Requested, WindowsChanged
from ...messages.names import schedule_key, shard_of
from ...messages.replies import failure, success
from ...messages.windows import WINDOWS_KEY
from ...rules.history import shared_change
from ...rules.runs.effects import Reply
from ...rules.windows.commands import WindowEditor
from ...store.shard.writes import ShardWrite
from ...store.store import Store
from ..runtime import envelopes
from ..runtime.ingress import REPLY_SECONDS

# Shards that have yet to obey are told again this often.
REMIND_SECONDS = 1.0


class _Unanswered(NamedTuple):
    requested: Requested
    version: int
    # By then the gateway has told the sender to send it again.
    until: float


class WindowCommands:
    """Belongs to one shard. Only the shard of WINDOWS_KEY is ever given a command."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unanswered: list[_Unanswered] = []
        self._remind_time = math.inf
        # The shards to tell of a change, once the turn has committed.
        self._to_tell: list[int] = []

    def wake_time(self) -> float:
        return self._remind_time if self._unanswered else math.inf

    def decide(
        self, requests: list[Requested], write: ShardWrite, now: float
    ) -> list[tuple[Requested, Reply]]:
        """Applies the turn's commands, and returns the replies that may go once it has committed."""
        replies = self._take_answers(now) if self._unanswered else []
        mine = [each for each in requests if isinstance(each.request, PutWindow | DeleteWindow)]
        if not mine:
            return replies
        editor, done = WindowEditor(self._store.windows.read(), now), set[tuple[str, str]]()
        for requested in mine:
            try:
                self._apply(editor, requested, done, write)
            except Refusal as refusal:
                replies.append((requested, failure(refusal.code, str(refusal))))
            else:
                if requested.ticket:
                    self._unanswered.append(_Unanswered(requested, editor.version, now + REPLY_SECONDS))
        for key, request_id in sorted(done):
            write.remember(key, request_id, success())
        if editor.added:
            write.add_windows(editor.added, editor.forgotten())
        self._to_tell = list(range(self._store.shard_count))
        self._remind_time = now + REMIND_SECONDS
        return replies

    def _apply(
        self, editor: WindowEditor, requested: Requested, done: set[tuple[str, str]], write: ShardWrite
    ) -> None:
        command = requested.request
        assert isinstance(command, PutWindow | DeleteWindow)
        request = f"{WINDOWS_KEY}{command.namespace}/{command.window}", command.request_id or ""
        if command.request_id and (request in done or self._store.schedules.replies([request], editor.now)):
            return
        old = editor.source_of(command)
        if isinstance(command, PutWindow):
            editor.put(command, read_window(command.definition))
        else:
            editor.delete(command)
        if (new := editor.source_of(command)) != old:
            name = schedule_key(command.namespace, command.window)
            write.add_history(name, shared_change(command, requested.by, old, new), "window")
        if command.request_id:
            done.add(request)

    def _take_answers(self, now: float) -> list[tuple[Requested, Reply]]:
        stored = self._store.windows.versions()
        versions = [stored.get(shard, 0) for shard in range(self._store.shard_count)]
        answers = [(each.requested, success()) for each in self._unanswered if each.version <= min(versions)]
        self._unanswered = [
            each for each in self._unanswered if each.version > min(versions) and now < each.until
        ]
        if self._unanswered and self._remind_time <= now:
            newest = self._unanswered[-1].version
            self._to_tell = [shard for shard, version in enumerate(versions) if version < newest]
            self._remind_time = now + REMIND_SECONDS
        return answers

    def take_messages(self, has_news: bool) -> Iterator[Outgoing]:
        """Yields the hints of a turn that has committed. With `has_news`, this shard has begun to obey."""
        shards, self._to_tell = self._to_tell, []
        if has_news:
            shards = sorted({*shards, shard_of(WINDOWS_KEY, self._store.shard_count)})
        for shard in shards:
            yield envelopes.batch(
                topology.shard_queue("invoker", shard), shard, [WindowsChanged()], mandatory=False
            )
