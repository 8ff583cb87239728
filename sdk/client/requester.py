"""Gets commands answered: connects, publishes, and repeats them until a reply comes or time runs out."""

import asyncio
import uuid
from collections.abc import Sequence
from typing import Any

import msgspec

from ...broker import topology
from ...broker.transport import BrokerError, BrokerRefusal, Delivery, Outgoing, Transport
from ..batches import CONTENT_TYPE, batches, list_body
from ..connection import Connection, Trouble, connect, log, read_body, retry_delays

# A node that dies takes the replies that it owed with it, so silence is a reason to ask again.
_FIRST_PATIENCE_SECONDS = 4.0
_LONGEST_PATIENCE_SECONDS = 16.0
_LONGEST_DELAY_SECONDS = 1.0


class ReplyError(msgspec.Struct, frozen=True):
    code: str
    message: str


class Reply(msgspec.Struct, frozen=True):
    result: Any = None
    error: ReplyError | None = None

    @property
    def is_final(self) -> bool:
        return self.error is None or self.error.code != "unavailable"


class Requester:
    def __init__(self, transport: Transport, timeout_seconds: float) -> None:
        self._transport = transport
        self._timeout_seconds = timeout_seconds
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._trouble = Trouble()
        self._awaited: dict[str, asyncio.Future[list[Reply] | Reply]] = {}

    async def request(self, commands: Sequence[bytes]) -> list[Reply]:
        """A reply for each command. The time-out applies to each list that they are sent in."""
        replies: dict[int, Reply] = {}
        try:
            for batch in batches(commands):
                async with asyncio.timeout(self._timeout_seconds):
                    await self._settle({position: commands[position] for position in batch}, replies)
        except TimeoutError:
            pass
        cause = self._trouble.text or "is a Dueline node running?"
        silence = Reply(error=ReplyError("unavailable", f"no answer in {self._timeout_seconds:g} s: {cause}"))
        return [replies.get(position, silence) for position in range(len(commands))]

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _settle(self, commands: dict[int, bytes], replies: dict[int, Reply]) -> None:
        for delay in retry_delays(_LONGEST_DELAY_SECONDS):
            answer = await self._ask(list_body(list(commands.values())))
            # A list that is refused as a whole gets a single reply.
            answers = answer if isinstance(answer, list) else [answer] * len(commands)
            replies.update(zip(commands, answers, strict=True))
            commands = {at: command for at, command in commands.items() if not replies[at].is_final}
            if not commands:
                return
            await asyncio.sleep(delay)

    async def _ask(self, body: bytes) -> list[Reply] | Reply:
        # Repeats share the id, so that a slow answer to an earlier one still counts.
        correlation_id = uuid.uuid4().hex
        answer: asyncio.Future[list[Reply] | Reply] = asyncio.Future()
        self._awaited[correlation_id] = answer
        patience_seconds = _FIRST_PATIENCE_SECONDS
        delays = retry_delays(_LONGEST_DELAY_SECONDS)
        try:
            while not answer.done():
                try:
                    connection = await self._publish(body, correlation_id)
                except BrokerRefusal:
                    raise
                except BrokerError as error:
                    self._trouble.note(str(error))
                    await asyncio.sleep(next(delays))
                    continue
                self._trouble.clear()
                either: list[asyncio.Future[Any]] = [answer, connection.ended]
                await asyncio.wait(either, timeout=patience_seconds, return_when=asyncio.FIRST_COMPLETED)
                patience_seconds = min(patience_seconds * 2, _LONGEST_PATIENCE_SECONDS)
            return answer.result()
        finally:
            del self._awaited[correlation_id]

    async def _publish(self, body: bytes, correlation_id: str) -> Connection:
        connection = await self._connected()
        message = Outgoing(
            topology.COMMANDS,
            "",
            body,
            CONTENT_TYPE,
            correlation_id=correlation_id,
            reply_to=connection.queue,
        )
        [receipt] = await connection.session.publish([message], _LONGEST_PATIENCE_SECONDS)
        if receipt.outcome == "confirmed":
            return connection
        # If the broker closed the channel, its reason says more than the receipt does.
        await asyncio.wait([connection.ended], timeout=0.1)
        if connection.ended.done():
            raise connection.why_ended()
        raise BrokerError(f"the broker did not confirm a command ({receipt.outcome})")

    async def _connected(self) -> Connection:
        async with self._connecting:
            if self._connection and self._connection.ended.done():
                await self.close()
            if self._connection is None:
                self._connection = await connect(self._transport, "client", self._receive, self._trouble)
            return self._connection

    def _receive(self, delivery: Delivery) -> None:
        answer = self._awaited.get(delivery.correlation_id or "")
        if answer is None or answer.done():
            return
        try:
            answer.set_result(msgspec.convert(read_body(delivery), list[Reply] | Reply))
        except (ValueError, msgspec.ValidationError) as error:
            log.warning("ignored a reply that cannot be read: %s", error)
