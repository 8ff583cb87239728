"""Gets commands answered: sends them in batches, and repeats them until a reply comes or time runs out."""

import asyncio
import time
import uuid
from collections.abc import Sequence

from ...broker.reconnect import keep_trying
from ...broker.transport import BrokerError, BrokerRefusal
from ..batches import batches, list_body
from ..connection import Trouble, log
from .endpoint import Endpoint, PendingReply, Request
from .replies import Reply, ReplyError, read_replies

# A node that dies takes the replies that it owed with it, so silence is a reason to ask again.
_FIRST_PATIENCE_SECONDS = 4.0
_LONGEST_PATIENCE_SECONDS = 16.0
_LONGEST_DELAY_SECONDS = 1.0


class _StillUnavailable(Exception):
    """Some commands of a batch were answered with "unavailable"."""


class Requester:
    def __init__(self, endpoint: Endpoint, timeout_seconds: float) -> None:
        self._endpoint = endpoint
        self._timeout_seconds = timeout_seconds
        self._trouble = Trouble()

    async def request(self, commands: Sequence[bytes]) -> list[Reply]:
        """Returns a reply for each command. The time-out applies to each batch that they are sent in."""
        replies: dict[int, Reply] = {}
        began = time.monotonic()
        try:
            for batch in batches(commands):
                async with asyncio.timeout(self._timeout_seconds):
                    await self._settle({position: commands[position] for position in batch}, replies)
        except TimeoutError:
            pass
        # A node's own account says more than its "no answer came in time" does.
        trouble = self._endpoint.trouble_since(began)
        if trouble:
            replies = {position: reply for position, reply in replies.items() if reply.is_final}
        cause = self._trouble.text or trouble or self._endpoint.silence_hint
        silence = Reply(error=ReplyError("unavailable", f"no answer in {self._timeout_seconds:g} s: {cause}"))
        return [replies.get(position, silence) for position in range(len(commands))]

    async def _settle(self, commands: dict[int, bytes], replies: dict[int, Reply]) -> None:
        """Fills `replies`, and repeats each command until its reply is final."""

        async def ask_the_rest() -> None:
            nonlocal commands
            answer = await self._ask(list_body(list(commands.values())))
            # A list that is refused as a whole gets a single reply.
            answers = answer if isinstance(answer, list) else [answer] * len(commands)
            replies.update(zip(commands, answers, strict=True))
            commands = {at: command for at, command in commands.items() if not replies[at].is_final}
            if commands:
                raise _StillUnavailable

        await keep_trying(ask_the_rest, lambda e: isinstance(e, _StillUnavailable), _LONGEST_DELAY_SECONDS)

    async def _ask(self, body: bytes) -> list[Reply] | Reply:
        """Sends one message, and again after each silence or lost connection, until it is answered."""
        # Repeats share the id, so that a slow answer to an earlier one still counts.
        request = Request("commands", body, uuid.uuid4().hex, asks_for_trouble=True)
        reply = PendingReply()
        patience_seconds = _FIRST_PATIENCE_SECONDS

        async def send() -> PendingReply:
            return reply if reply.done() else await self._endpoint.send(request, _LONGEST_PATIENCE_SECONDS)

        while True:
            reply = await keep_trying(send, self._should_retry, _LONGEST_DELAY_SECONDS)
            self._trouble.clear()
            await asyncio.wait([reply], timeout=patience_seconds)
            if reply.done():
                answer, reply = reply.result(), PendingReply()
                try:
                    if isinstance(answer, bytes):
                        return read_replies(answer)
                except ValueError as error:
                    log.warning("ignored a reply that cannot be read: %s", error)
                    await asyncio.sleep(patience_seconds)
            patience_seconds = min(patience_seconds * 2, _LONGEST_PATIENCE_SECONDS)

    def _should_retry(self, error: Exception) -> bool:
        if not isinstance(error, BrokerError) or isinstance(error, BrokerRefusal):
            return False
        self._trouble.note(str(error))
        return True
