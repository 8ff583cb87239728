"""One HTTP POST. It can be cancelled, and follows no proxy or redirect that a token could leak through."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

import h11
from yarl import URL

from ..broker.transport import BrokerError

_MAX_RESPONSE_BYTES = 32 * 1024 * 1024


class Response(NamedTuple):
    status: int
    content_type: str
    body: bytes


async def post(url: URL, headers: Mapping[str, str], body: bytes) -> Response:
    """Raises BrokerError."""
    fields = {"host": url.raw_authority, "content-length": str(len(body)), "connection": "close", **headers}
    request = h11.Request(method="POST", target=url.raw_path, headers=list(fields.items()))
    protocol = h11.Connection(h11.CLIENT)
    try:
        reader, writer = await asyncio.open_connection(url.raw_host, url.port, ssl=url.scheme == "https")
        try:
            for event in (request, h11.Data(body), h11.EndOfMessage()):
                writer.write(protocol.send(event) or b"")
            return await _read(protocol, reader)
        finally:
            writer.close()
    except (OSError, h11.ProtocolError) as error:
        cause = "the connection was refused" if isinstance(error, ConnectionRefusedError) else error
        raise BrokerError(f"cannot reach {url.origin()}: {cause}") from None


async def _read(protocol: h11.Connection, reader: asyncio.StreamReader) -> Response:
    status, content_type, body = 0, b"", bytearray()
    while len(body) <= _MAX_RESPONSE_BYTES:
        match event := protocol.next_event():
            case h11.NEED_DATA:
                protocol.receive_data(await reader.read(65_536))
            case h11.Response():
                status, content_type = event.status_code, dict(event.headers).get(b"content-type", b"")
            case h11.Data():
                body += event.data
            case h11.EndOfMessage() | h11.ConnectionClosed():
                return Response(status, content_type.decode("latin-1"), bytes(body))
    raise ConnectionError("the response is larger than any reply")
