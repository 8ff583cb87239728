"""A loopback proxy in front of a test's PostgreSQL. It can swallow what it carries, or lead elsewhere."""

import asyncio
import contextlib
from urllib.parse import urlsplit

from dueline.sdk.loops import LoopThread


class PostgresProxy:
    def __init__(self, url):
        self._url = urlsplit(url)
        # Where new connections go.
        self.port = self._url.port
        self.silences_new_connections = False
        self._thread = LoopThread("proxy")
        self._writers = set()
        self._silent = set()

    def __enter__(self):
        self._server = self._thread.submit(asyncio.start_server(self._accept, "127.0.0.1", 0)).result()
        credentials, port = self._url.netloc.rpartition("@")[0], self._server.sockets[0].getsockname()[1]
        self.url = self._url._replace(netloc=f"{credentials}@127.0.0.1:{port}").geturl()
        return self

    def __exit__(self, *_):
        self._thread.loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._thread.close()

    def silence(self):
        """The connections so far carry nothing more, not even their closing."""
        self._silent |= self._writers

    def cut(self):
        async def drop_all():
            for writer in self._writers:
                writer.transport.abort()

        self._thread.submit(drop_all()).result()

    async def _accept(self, reader, writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self._writers |= {writer, server_writer}
        if self.silences_new_connections:
            self._silent |= {writer, server_writer}
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(reader, server_writer), self._copy(server_reader, writer))

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                if writer not in self._silent:
                    writer.write(data)
                    await writer.drain()
        if writer not in self._silent:
            writer.close()
