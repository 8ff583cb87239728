"""Publishes a worker's events to `dueline.events`. Whatever is ready together goes as one list."""

import asyncio
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable
from itertools import compress, count
from typing import Any, NamedTuple

from msgspec import Struct

from ...broker import topology
from ...broker.transport import Delivery, Outgoing
from ...messages.codec import encode
from ..batches import CONTENT_TYPE, batches, list_body
from ..connection import POLL_SECONDS, Connection, Trouble, log, read_body
from ..loops import wait_to_wake

TryKey = tuple[str, int]  # a run's id and a try's number
# Encoded events in order: a completion under its try, and any other report under a number.
_Events = dict[TryKey | int, bytes]

# With two, the claims of starts that arrive together do not wait for the confirm of the first one's.
_FLUSHES_AT_ONCE = 2
_CONFIRM_SECONDS = 10.0
_REPLY_SECONDS = 60.0
_GATHER_SECONDS = 0.04
_MAX_REMEMBERED_BYTES = 1024 * 1024


class Answer(Struct, frozen=True, gc=False):
    proceed: bool
    is_ahead: bool = False  # the claim was granted as one that can be handed back


OnAnswer = Callable[[Answer], None]


class _Question(Struct):
    event: dict[str, object]
    on_answer: OnAnswer


class _Asked(NamedTuple):
    forget_time: float
    questions: list[_Question]


class Outbox:
    """Keeps reports and completions until the broker confirms them. A run repeats the rest itself."""

    def __init__(
        self,
        worker_name: str,
        on_confirm: Callable[[], None],
        gather_seconds: Callable[[int], float] = lambda _: 0.0,
        on_asking: Callable[[], None] = lambda: None,
    ) -> None:
        """Makes an outbox. `gather_seconds` says how long so many questions can wait for more."""
        self._gather_seconds = gather_seconds
        self._worker_name = worker_name
        self._on_confirm = on_confirm
        self._on_asking = on_asking
        self._questions: dict[TryKey, _Question] = {}
        self._asked: OrderedDict[str, _Asked] = OrderedDict()
        self._unconfirmed: _Events = {}
        self._unsent: _Events = {}  # those of them that are not on their way
        self._report_numbers = count()
        self._confirmed: OrderedDict[TryKey, bytes] = OrderedDict()
        self._confirmed_bytes = 0
        self._ready = asyncio.Event()
        self._is_gathering = self.has_published = False
        self.is_stalled = False  # the broker did not confirm the latest events

    @property
    def has_unconfirmed(self) -> bool:
        return bool(self._unconfirmed)

    @property
    def unconfirmed(self) -> list[TryKey]:
        """Returns the tries whose completions the broker has not confirmed. Any thread may ask."""
        return [key for key in self._unconfirmed.copy() if not isinstance(key, int)]

    def ask(self, key: TryKey, event: dict[str, object], on_answer: OnAnswer) -> None:
        """Sends a claim, a hand-back or a heartbeat, in place of any of this try's that has not left yet."""
        self._questions[key] = _Question(event, on_answer)
        self._wake()

    def withdraw(self, key: TryKey) -> None:
        self._questions.pop(key, None)

    def report(self, key: TryKey, event: dict[str, object]) -> None:
        self._add(next(self._report_numbers), self._encoded(key, event))

    def complete(self, key: TryKey, event: dict[str, object]) -> None:
        self._add(key, self._encoded(key, event))

    def repeat_completion(self, key: TryKey) -> None:
        """Answers a probe for a try that ended here a short while ago."""
        if completion := self._confirmed.get(key):
            self._add(key, completion)

    async def send_through(self, connection: Connection, trouble: Trouble) -> None:
        """Publishes until the connection ends. Events pile up while earlier confirms are awaited."""
        room = asyncio.Semaphore(_FLUSHES_AT_ONCE)

        async def flush(questions: list[Outgoing], events: _Events) -> None:
            self.is_stalled = not await self._flush(connection, questions, events)
            if self.is_stalled and not connection.ended.done():
                trouble.note("the broker is not confirming events; trying again")
                await asyncio.sleep(POLL_SECONDS)
                self._unsent |= events
                self.is_stalled = bool(self._unsent or self._questions)
                self._wake()
            room.release()

        self._unsent, self.is_stalled = self._unconfirmed.copy(), False
        async with asyncio.TaskGroup() as flushes:
            while await room.acquire() and not connection.ended.done():
                while not (self._questions or self._unsent):
                    self._ready.clear()
                    await self._ready.wait()
                await self._gather()
                events, self._unsent = self._unsent, {}
                flushes.create_task(flush(self._take_questions(connection.queue), events))

    def receive_reply(self, delivery: Delivery) -> None:
        asked = self._asked.pop(delivery.correlation_id or "", None)
        if asked is None:
            return
        try:
            answers = [_answer(reply) for reply in read_body(delivery)]
            answered = list(zip(asked.questions, answers, strict=True))
        except (ValueError, TypeError, KeyError):
            log.warning("ignored a reply that does not answer its events: %r", delivery.body[:200])
            return
        for question, answer in answered:
            if answer is not None:
                question.on_answer(answer)

    def _wake(self) -> None:
        if not self._is_gathering or self._gather_seconds(len(self._questions)) < _GATHER_SECONDS:
            self._ready.set()

    async def _gather(self) -> None:
        """Lets a busy worker's lists grow, since each costs the node a commit."""
        deadline = time.monotonic() + _GATHER_SECONDS
        try:
            while (
                seconds := min(self._gather_seconds(len(self._questions)), deadline - time.monotonic())
            ) > 0:
                self._is_gathering = True
                await wait_to_wake(self._ready, seconds)
        finally:
            self._is_gathering = False
        await asyncio.sleep(0)  # for the claims that take the place of tries that have just ended

    async def _flush(self, connection: Connection, questions: list[Outgoing], events: _Events) -> bool:
        """Publishes, and says whether the broker confirmed all. `events` keeps those that it did not."""
        keys, bodies = list(events), list(events.values())
        spans = list(batches(bodies))
        # With no reply_to: a confirmed event is safe in a quorum queue, whether or not a node is up.
        lists = [
            Outgoing(topology.EVENTS, "", list_body(bodies[span.start : span.stop]), CONTENT_TYPE)
            for span in spans
        ]
        if questions:
            self._on_asking()
        # Questions go first, since slots wait for their answers.
        messages = questions + lists
        receipts = await connection.session.publish(messages, _CONFIRM_SECONDS) if messages else []
        confirmed = [receipt.outcome == "confirmed" for receipt in receipts]
        for span in compress(spans, confirmed[len(questions) :]):
            for key in keys[span.start : span.stop]:
                self._note_confirm(key, events.pop(key))
            self._on_confirm()
        self.has_published |= any(confirmed)
        return all(confirmed)

    def _take_questions(self, reply_to: str) -> list[Outgoing]:
        now = time.monotonic()
        while self._asked and next(iter(self._asked.values())).forget_time < now:
            self._asked.popitem(last=False)
        questions = list(self._questions.values())
        # Stamped as they leave, since a claim is judged by its time.
        events = [self._encoded(key, question.event) for key, question in self._questions.items()]
        self._questions.clear()
        messages = []
        for span in batches(events):
            ask_id, body = uuid.uuid4().hex, list_body(events[span.start : span.stop])
            self._asked[ask_id] = _Asked(now + _REPLY_SECONDS, questions[span.start : span.stop])
            messages.append(
                Outgoing(topology.EVENTS, "", body, CONTENT_TYPE, correlation_id=ask_id, reply_to=reply_to)
            )
        return messages

    def _encoded(self, key: TryKey, event: dict[str, object]) -> bytes:
        run_id, try_number = key
        common = {
            "run_id": run_id,
            "try_number": try_number,
            "worker": self._worker_name,
            "time": time.time(),
        }
        return encode(common | event, "msgpack")

    def _add(self, key: TryKey | int, event: bytes) -> None:
        self._unconfirmed[key] = self._unsent[key] = event
        self._wake()

    def _note_confirm(self, key: TryKey | int, event: bytes) -> None:
        self._unconfirmed.pop(key, None)
        if not isinstance(key, int):
            self._remember(key, event)

    def _remember(self, key: TryKey, completion: bytes) -> None:
        self._confirmed_bytes += len(completion) - len(self._confirmed.get(key, b""))
        self._confirmed[key] = completion
        while self._confirmed_bytes > _MAX_REMEMBERED_BYTES:
            self._confirmed_bytes -= len(self._confirmed.popitem(last=False)[1])


def _answer(reply: Any) -> Answer | None:
    """Returns the answer, or None when the node could not tell."""
    if reply["ok"]:
        return Answer(bool(reply["result"]["proceed"]), bool(reply["result"].get("ahead")))
    if reply["error"]["code"] == "unavailable":
        return None
    log.warning("Dueline refused an event: %s", reply["error"]["message"])
    # A role can still be granted, and until then the start is kept and a job goes on.
    return None if reply["error"]["code"] == "denied" else Answer(proceed=False)
