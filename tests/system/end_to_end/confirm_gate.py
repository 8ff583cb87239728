"""A relay on loopback that can hold back the broker's confirms while everything else flows."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit


class ConfirmGate:
    """A node that connects to `url` hears nothing on its publishing connection while `open` is clear."""

    def __init__(self, broker_url):
        broker = urlsplit(broker_url)
        self._broker_address = (broker.hostname, broker.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        netloc = f"{broker.username}:{broker.password}@127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = broker._replace(netloc=netloc).geturl()
        self.open = threading.Event()
        self.open.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        # A node opens its consuming connection first, then its publishing one.
        for gate in (None, self.open):
            node, _ = self._listener.accept()
            broker = socket.create_connection(self._broker_address)
            self._sockets += [node, broker]
            threading.Thread(target=_carry, args=(node, broker, None), daemon=True).start()
            threading.Thread(target=_carry, args=(broker, node, gate), daemon=True).start()


def _carry(source, sink, gate):
    with contextlib.suppress(OSError):
        while data := source.recv(65_536):
            if gate:
                gate.wait()
            sink.sendall(data)
