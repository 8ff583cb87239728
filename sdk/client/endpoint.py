"""The interface through which commands and events reach Dueline. `amqp.py` and `http.py` implement it."""

import asyncio
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from ...broker.transport import BrokerError
from ...messages.codec import Encoding
from ...messages.dead_letters import DeadLetterRequest, DeadLetterResult

Inbox = Literal["commands", "events", "logs"]
# Its result is the reply's body, or the error after which no reply can come.
PendingReply = asyncio.Future[bytes | BrokerError]


class Request(NamedTuple):
    """One encoded message. Only one with an id is answered, and its repeats share that id."""

    inbox: Inbox
    body: bytes
    correlation_id: str | None = None
    encoding: Encoding = "msgpack"
    # Asks nodes that cannot serve it to say why. `Endpoint.trouble_since` has what they said.
    asks_for_trouble: bool = False
    # Only a node sets it: the signed name of the caller whose message it passes on.
    sender: str | None = None


class Endpoint(ABC):
    """A way to reach Dueline. It connects as needed, and leaves retries to its caller."""

    # What a time-out says when nothing more is known.
    silence_hint = "is a Dueline node running?"

    @abstractmethod
    async def send(self, request: Request, timeout_seconds: float) -> PendingReply:
        """Returns once the broker or a node has the request. Keep the result, or the reply is dropped.

        Raises BrokerRefusal if a repeat would be of no use, and BrokerError otherwise.
        """

    def trouble_since(self, steady_time: float) -> str | None:
        """Returns what a node that is not ready has said since then, by `time.monotonic`."""
        return None

    @abstractmethod
    async def has_listener(self) -> bool:
        """Returns whether a node may be taking events, so that a reply is worth waiting for."""

    @abstractmethod
    async def handle_dead_letters(self, request: DeadLetterRequest) -> DeadLetterResult:
        """Lists, counts, replays or purges dead letters. Raises BrokerError."""

    @abstractmethod
    async def close(self) -> None:
        """Drops the connection, if there is one. The next call makes another."""
