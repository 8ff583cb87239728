"""A relay on loopback that makes the test broker as strict about passive declares as RabbitMQ 4.2.6."""

import contextlib
import re
import socket
import struct
import threading
from urllib.parse import urlsplit

_DECLARES = (b"\x00\x32\x00\x0a", b"\x00\x28\x00\x0a")


class StrictRelay:
    """Clears the passive flag where the user may not configure the name, so the broker itself refuses."""

    def __init__(self, url, configure):
        broker = urlsplit(url)
        self._broker_address = (broker.hostname, broker.port)
        self._configure = re.compile(configure)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        netloc = f"{broker.username}:{broker.password}@127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = broker._replace(netloc=netloc).geturl()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                broker = socket.create_connection(self._broker_address)
                self._sockets += [client, broker]
                for chunks, sink in ((self._frames(client), broker), (_chunks(broker), client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=_carry, args=(chunks, sink), daemon=True).start()

    def _frames(self, client):
        with client.makefile("rb") as stream:
            yield stream.read(8)
            while len(start := stream.read(7)) == 7:
                kind, _, size = struct.unpack(">BHI", start)
                payload = bytearray(stream.read(size + 1))
                if kind == 1 and payload[:4] in _DECLARES:
                    at = 7 + payload[6]
                    name = payload[7:at].decode()
                    if payload[:4] == _DECLARES[1]:
                        at += 1 + payload[at]
                    if not self._configure.search(name):
                        payload[at] &= ~1
                yield start + payload


def _chunks(source):
    while data := source.recv(65_536):
        yield data


def _carry(chunks, sink):
    with contextlib.suppress(OSError):
        for data in chunks:
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
