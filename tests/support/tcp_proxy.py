"""A loopback proxy in front of a test's own server. It can end TLS, and hold what it carries for a while."""

import asyncio
import contextlib
from urllib.parse import urlsplit

from dueline.sdk.loops import LoopThread


class TcpProxy:
    def __init__(self, url, tls=None):
        self._url = urlsplit(url)
        self._tls = tls
        self._thread = LoopThread("proxy")
        self._writers = set()
        self._is_flowing = asyncio.Event()
        self._is_flowing.set()

    def __enter__(self):
        starting = asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=self._tls)
        self._server = self._thread.submit(starting).result()
        port = self._server.sockets[0].getsockname()[1]
        netloc = f"{self._url.netloc.rpartition(':')[0]}:{port}"
        self.url = self._url._replace(scheme=self._url.scheme + "s" * bool(self._tls), netloc=netloc).geturl()
        return self

    def __exit__(self, *_):
        async def close():
            self._server.close()
            for writer in self._writers:
                writer.transport.abort()

        self._thread.submit(close()).result()
        self._thread.close()

    @contextlib.contextmanager
    def frozen(self):
        """What is sent meanwhile arrives afterwards, as with a server that was stopped by a signal."""
        self._thread.loop.call_soon_threadsafe(self._is_flowing.clear)
        try:
            yield
        finally:
            self._thread.loop.call_soon_threadsafe(self._is_flowing.set)

    async def _accept(self, reader, writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._url.port)
        self._writers |= {writer, server_writer}
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(reader, server_writer), self._copy(server_reader, writer))

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                await self._is_flowing.wait()
                writer.write(data)
                await writer.drain()
        writer.close()
