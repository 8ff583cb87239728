"""A TCP relay on loopback in front of the test broker, for connections that break, hang or use TLS."""

import asyncio
import contextlib
from urllib.parse import urlsplit


class RelayedConnection:
    def __init__(self, *writers):
        self._writers = writers
        self.open = asyncio.Event()
        self.open.set()
        self.finished = asyncio.Event()

    def hang(self):
        self.open.clear()

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()
        self.open.set()

    async def carry(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                await self.open.wait()
                if not writer.is_closing():
                    writer.write(data)
        self.cut()


@contextlib.asynccontextmanager
async def relay(broker_url, tls=None):
    """Gives the relay's URL, and its connections in the order of their opening."""
    broker, connections = urlsplit(broker_url), []

    async def serve(client_reader, client_writer):
        broker_reader, broker_writer = await asyncio.open_connection(broker.hostname, broker.port)
        connections.append(connection := RelayedConnection(client_writer, broker_writer))
        await asyncio.gather(
            connection.carry(client_reader, broker_writer), connection.carry(broker_reader, client_writer)
        )
        connection.finished.set()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    netloc = f"{broker.username}:{broker.password}@127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield broker._replace(scheme="amqps" if tls else "amqp", netloc=netloc).geturl(), connections
    finally:
        server.close()
        for connection in connections:
            connection.cut()
            await connection.finished.wait()
