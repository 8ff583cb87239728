"""A node's HTTP API in the shape of a transport, so that whatever sends commands or events can use either.

A publish is a POST, and the response is delivered as its reply. Nothing else can be received.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
from yarl import URL

from ..broker import topology
from ..broker.transport import (
    BrokerError,
    BrokerRefusal,
    Delivery,
    ExchangeKind,
    Outgoing,
    QueueDepth,
    Receipt,
)
from ..messages.codec import CONTENT_TYPES, decode, encode, encoding_of
from ..messages.dead_letters import DeadLetterReply, DeadLetterRequest, DeadLetterResult
from ..messages.errors import Refusal
from ..messages.scalars import printable
from ..messages.tokens import check_token
from .http_post import Response, post

_PATHS = {topology.COMMANDS: "api/commands", topology.EVENTS: "api/events"}
_NEEDS_AMQP = "only commands and events travel over HTTP; this needs the broker's AMQP URL"
_NOT_READY = (502, 503, 504)
_DEAD_LETTER_SECONDS = 120.0


class HttpTransport:
    def __init__(self, url: str, token: str | None = None) -> None:
        """Raises Refusal, which repeats neither argument."""
        try:
            self._url = URL(url)
            is_valid = self._url.scheme in ("http", "https") and self._url.host and self._url.port
        except ValueError:
            is_valid = False
        if not is_valid:
            raise Refusal("server: expected a URL such as http://127.0.0.1:9470")
        if self._url.user or self._url.password or self._url.query_string or self._url.fragment:
            raise Refusal("server: expected only the node's address; the token is given separately")
        self._headers = {"authorization": f"Bearer {check_token(token)}"} if token else {}

    async def connect(self, name: str) -> "_HttpSession":
        return _HttpSession(self._url, self._headers)

    async def ask_about_dead_letters(self, request: DeadLetterRequest) -> DeadLetterResult:
        """Raises BrokerError."""
        headers = {**self._headers, "content-type": CONTENT_TYPES["msgpack"]}
        try:
            async with asyncio.timeout(_DEAD_LETTER_SECONDS):
                response = await post(self._url / "api/dead-letters", headers, encode(request, "msgpack"))
            return msgspec.msgpack.decode(response.body, type=DeadLetterReply).result
        except TimeoutError:
            raise BrokerError(f"{self._url.origin()} did not answer in {_DEAD_LETTER_SECONDS:g} s") from None
        except msgspec.DecodeError:
            raise BrokerError(f"{self._url.origin()}: {_complaint(response)}") from None


class _HttpSession:
    def __init__(self, url: URL, headers: Mapping[str, str]) -> None:
        self._url = url
        self._headers = headers
        self._receivers: dict[str, Callable[[Delivery], None] | None] = {}
        self._ended = asyncio.Future[str]()

    async def declare_exchange(self, name: str, kind: ExchangeKind) -> None:
        raise BrokerRefusal(_NEEDS_AMQP)

    async def bind_transient_fanout(self, fanout: str, exchange: str, routing_key: str) -> None:
        raise BrokerRefusal(_NEEDS_AMQP)

    async def declare_queue(self, name: str, arguments: Mapping[str, str | int]) -> None:
        raise BrokerRefusal(_NEEDS_AMQP)

    async def declare_exclusive_queue(self, name: str) -> None:
        self._receivers[name] = None

    async def bind(self, queue: str, exchange: str, routing_key: str = "") -> None:
        raise BrokerRefusal(_NEEDS_AMQP)

    async def depth(self, queue: str) -> QueueDepth:
        if queue not in (topology.GATEWAY_QUEUE, topology.CALLBACK_QUEUE):
            raise BrokerRefusal(_NEEDS_AMQP)
        return QueueDepth(ready=0, consumers=1)  # whoever answers the POST is a node

    async def fetch(self, queue: str) -> None:
        raise BrokerRefusal(_NEEDS_AMQP)

    async def check_publishing(self, message: Outgoing, timeout_seconds: float) -> None:
        raise BrokerRefusal(_NEEDS_AMQP)

    async def publish(self, messages: Sequence[Outgoing], timeout_seconds: float) -> list[Receipt]:
        receipts: list[Receipt] = []
        try:
            async with asyncio.timeout(timeout_seconds):
                for message in messages:
                    await self._send(message)
                    receipts.append(Receipt("confirmed", time.time()))
        except TimeoutError:
            self._end(f"{self._url.origin()} did not answer within {timeout_seconds:g} s")
        except BrokerError as error:
            self._end(str(error))
        return receipts + [Receipt("unknown", time.time())] * (len(messages) - len(receipts))

    async def subscribe(self, queue: str, receive: Callable[[Delivery], None], prefetch: int) -> "_Replies":
        if queue not in self._receivers:
            raise BrokerRefusal(_NEEDS_AMQP)
        self._receivers[queue] = receive
        return _Replies()

    async def ended(self) -> str:
        return await asyncio.shield(self._ended)

    async def close(self) -> None:
        self._end("the connection was closed")

    async def _send(self, message: Outgoing) -> None:
        if message.exchange not in _PATHS:
            raise BrokerError(_NEEDS_AMQP)
        headers = {**self._headers, "content-type": message.content_type or CONTENT_TYPES["json"]}
        response = await post(self._url / _PATHS[message.exchange], headers, message.body)
        if response.status in _NOT_READY:
            raise BrokerError(f"{self._url.origin()}: {_complaint(response)}")
        if response.status in (401, 403) or response.content_type != headers["content-type"]:
            # AMQP's word for it, by which senders know that repeating is of no use.
            raise BrokerError(f"{self._url.origin()}: ACCESS_REFUSED - {_complaint(response)}")
        if message.reply_to and (receive := self._receivers.get(message.reply_to)):
            receive(
                Delivery(
                    message.reply_to,
                    response.body,
                    _Replies(),
                    tag=0,
                    content_type=response.content_type,
                    correlation_id=message.correlation_id,
                )
            )

    def _end(self, reason: str) -> None:
        if not self._ended.done():
            self._ended.set_result(reason)


class _Replies:
    """A response arrives once, so there is nothing to acknowledge or to give back."""

    def ack(self, tags: Iterable[int]) -> None: ...

    async def pause(self) -> None: ...

    async def close(self) -> None: ...


def _complaint(response: Response) -> str:
    try:
        return printable(str(decode(response.body, encoding_of(response.content_type))["error"]["message"]))
    except (Refusal, msgspec.DecodeError, LookupError, TypeError):
        return f"the answer, with status {response.status}, is not a Dueline node's"
