"""Reaches Dueline through a node's HTTP API. Import it only when needed, since httpx is slow to load."""

import asyncio
import ssl

import httpx
import msgspec
from yarl import URL

from ...broker.transport import BrokerError, BrokerRefusal
from ...messages.codec import CONTENT_TYPES, decode, encode, encoding_of
from ...messages.dead_letters import DeadLetterReply, DeadLetterRequest, DeadLetterResult
from ...messages.errors import Refusal
from ...messages.scalars import printable
from ...messages.tokens import LACKS_ROLE, check_token
from .endpoint import Endpoint, PendingReply, Request

_NOT_READY = (502, 503, 504)
_DEAD_LETTER_SECONDS = 120.0
_MAX_RESPONSE_BYTES = 32 * 1024 * 1024


class HttpEndpoint(Endpoint):
    """Makes a connection for each request, so event loops and forked processes can share one endpoint."""

    def __init__(self, url: str, token: str | None = None) -> None:
        """Checks the address and the token. Raises Refusal, whose text repeats neither."""
        try:
            self._url = URL(url)
            is_valid = self._url.scheme in ("http", "https") and self._url.host and self._url.port
        except ValueError:
            is_valid = False
        if not is_valid:
            raise Refusal("server: expected a URL such as http://127.0.0.1:9470")
        if self._url.user or self._url.password or self._url.query_string or self._url.fragment:
            raise Refusal("server: expected only the node's address; the token is given separately")
        self._origin = self._url.origin()
        # A node that is down refuses the connection, and one that knows of its trouble answers at once.
        self.silence_hint = f"{self._origin} is slow or has just lost its store; its /readyz says which"
        self._headers = {"authorization": f"Bearer {check_token(token)}"} if token else {}
        self._tls = tls_context(self._url.scheme)

    async def send(self, request: Request, timeout_seconds: float) -> PendingReply:
        content_type = CONTENT_TYPES[request.encoding]
        response = await self._post(request.inbox, content_type, request.body, timeout_seconds)
        if response.status_code in _NOT_READY:
            raise BrokerError(self._complaint(response))
        is_shut_out = response.status_code in (401, 403) and not (
            request.inbox == "commands" and response.headers["www-authenticate"] == LACKS_ROLE
        )
        if is_shut_out or response.headers["content-type"] != content_type:
            raise BrokerRefusal(self._complaint(response))
        reply = PendingReply()
        reply.set_result(response.content)
        return reply

    async def has_listener(self) -> bool:
        return True  # whoever answers a POST is a node

    async def handle_dead_letters(self, request: DeadLetterRequest) -> DeadLetterResult:
        body = encode(request, "msgpack")
        response = await self._post("dead-letters", CONTENT_TYPES["msgpack"], body, _DEAD_LETTER_SECONDS)
        try:
            return msgspec.msgpack.decode(response.content, type=DeadLetterReply).result
        except msgspec.DecodeError:
            raise BrokerError(self._complaint(response)) from None

    async def close(self) -> None:
        pass

    async def _post(self, route: str, content_type: str, body: bytes, seconds: float) -> httpx.Response:
        headers, received = {**self._headers, "content-type": content_type}, bytearray()
        try:
            request = httpx.Request("POST", str(self._url / "api" / route), headers=headers, content=body)
            # A bare transport logs no URL, and follows no proxy or redirect that could leak the token.
            async with httpx.AsyncHTTPTransport(self._tls) as transport, asyncio.timeout(seconds):
                response = await transport.handle_async_request(request)
                async for chunk in response.aiter_raw():
                    received += chunk
                    if len(received) > _MAX_RESPONSE_BYTES:
                        raise ConnectionError("the response is larger than any reply")
        except TimeoutError:
            raise BrokerError(f"{self._origin} did not answer within {seconds:g} s") from None
        except (httpx.TransportError, httpx.InvalidURL, OSError) as error:
            cause = network_cause(error)
            text = "the connection was refused" if isinstance(cause, ConnectionRefusedError) else str(cause)
            raise BrokerError(f"cannot reach {self._origin}: {text or type(cause).__name__}") from None
        kept = {
            name: response.headers.get(name, "").encode() for name in ("content-type", "www-authenticate")
        }
        return httpx.Response(response.status_code, headers=kept, content=bytes(received))

    def _complaint(self, response: httpx.Response) -> str:
        try:
            error = decode(response.content, encoding_of(response.headers["content-type"]))["error"]
            text = printable(str(error["message"]))
        except (Refusal, msgspec.DecodeError, LookupError, TypeError):
            text = f"the answer, with status {response.status_code}, is not a Dueline node's"
        return f"{self._origin}: {text}"


def tls_context(scheme: str) -> ssl.SSLContext:
    """Returns a context that trusts the system's certificates, where httpx would trust its own bundle."""
    # Loading them is slow, and plain HTTP needs none.
    return ssl.create_default_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def network_cause(error: BaseException) -> BaseException:
    """Returns the system's error behind one of httpx's, which is often vague, or else `error` itself."""
    cause: BaseException | None = error
    while cause and not (isinstance(cause, OSError) and cause.errno):
        is_group = isinstance(cause, ExceptionGroup)
        cause = cause.args[1][0] if is_group else cause.__cause__ or cause.__context__
    return cause or error
