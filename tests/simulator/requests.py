"""An outsider's line to Dueline. Like the SDK, it repeats a request until there is an answer."""

import itertools
from collections.abc import Callable

import msgspec

from dueline.broker.transport import Outgoing
from dueline.messages.codec import CONTENT_TYPES
from tests.simulator.stage import BrokenPromise, Stage

REPLY_QUEUE = "outsider.replies"
_REPEAT_SECONDS = 5.0
_REFUSALS = ("invalid", "conflict")


class Requests:
    def __init__(self, stage: Stage, *, sends_unawaited: bool = False) -> None:
        """With `sends_unawaited`, a completion first goes as the SDK's does, and only its repeats ask."""
        self._stage = stage
        self._sends_unawaited = sends_unawaited
        self._replies = stage.broker.queues[REPLY_QUEUE]
        self._ids = map(str, itertools.count())
        self.unanswered: dict[str, Callable[[dict], None]] = {}
        self._refusable: set[str] = set()
        self.wake_time = self._replies.ready_time

    def send(
        self, exchange: str, body: dict, on_reply: Callable[[dict], None], *, may_be_refused: bool = False
    ) -> None:
        name = next(self._ids)
        if may_be_refused:
            self._refusable.add(name)
        self.unanswered[name] = on_reply
        packed = msgspec.msgpack.encode(body)
        unawaited = Outgoing(exchange, "", packed, CONTENT_TYPES["msgpack"])
        awaited = msgspec.structs.replace(unawaited, correlation_id=name, reply_to=REPLY_QUEUE)
        if self._sends_unawaited and body["type"] == "completed":
            self._stage.broker.publish(unawaited)
            self._stage.after(_REPEAT_SECONDS, self._publish, awaited)
        else:
            self._publish(awaited)

    def take_turn(self) -> None:
        for entry in self._replies.take():
            reply = msgspec.msgpack.decode(entry.message.body)
            code = None if reply["ok"] else reply["error"]["code"]
            may_be_refused = entry.message.correlation_id in self._refusable
            if code not in (None, "unavailable", "not_found") and not (may_be_refused and code in _REFUSALS):
                raise BrokenPromise("valid requests are accepted", str(reply))
            if code != "unavailable" and (
                on_reply := self.unanswered.pop(entry.message.correlation_id, None)
            ):
                on_reply(reply)

    def _publish(self, message: Outgoing, repeats: int = 0) -> None:
        if message.correlation_id in self.unanswered:
            self._stage.broker.publish(message)
            # Ever more rarely, or copies would be most of what a long outage costs.
            self._stage.after(_REPEAT_SECONDS * 2 ** max(0, repeats - 3), self._publish, message, repeats + 1)
