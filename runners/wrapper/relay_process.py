"""Passes a job's output on to where it would have gone, and gives `ping` a copy.

It is a process of its own so that the job, and any daemon that it leaves, can write on after `ping` has
exited or been killed. It runs as a script, so it may import only the standard library.

    relay_process.py HEAD_BYTES CONTROL COPY SOURCE:DESTINATION...

On the socket CONTROL it sends a byte when it is ready. `ping` shuts that socket down when the job has exited,
and gets back a byte for each stream, the number of the error with which a write failed or 0.
"""

import errno
import os
import select
import signal
import struct
import sys
import threading
import time
from contextlib import suppress

# Each piece of the copy begins with how many bytes were dropped before it, and its own length.
PIECE_HEADER = struct.Struct("!QI")

_READ_BYTES = 256 * 1024
# However much the job writes, `ping` gets one piece in this time.
_PIECE_SECONDS = 0.2
# How long the job's output may stay open after its exit, as for a `tee` that is just finishing.
_LINGER_SECONDS = 0.25


class _Copy:
    """Keeps the first and the newest bytes until `ping` takes them, so that the job never waits for it."""

    def __init__(self, head_bytes: int) -> None:
        self._head_room = self._tail_bytes = head_bytes
        self._head, self._tail = bytearray(), bytearray()
        self._skipped = 0
        self._changed = threading.Condition()
        self._ended = threading.Event()

    def add(self, data: bytes) -> None:
        with self._changed:
            if self._ended.is_set():
                return
            head = data[: self._head_room]
            self._head_room -= len(head)
            self._head += head
            self._tail += data[len(head) :]
            self._skipped += max(0, len(self._tail) - self._tail_bytes)
            del self._tail[: -self._tail_bytes]
            self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self._ended.set()
            self._changed.notify()

    def send_to(self, descriptor: int) -> None:
        is_last = False
        with suppress(OSError), open(descriptor, "wb") as pipe:
            while not is_last:
                with self._changed:
                    self._changed.wait_for(lambda: self._head or self._tail or self._ended.is_set())
                    pieces, is_last = [(0, self._head), (self._skipped, self._tail)], self._ended.is_set()
                    self._head, self._tail, self._skipped = bytearray(), bytearray(), 0
                for skipped, data in pieces:
                    pipe.writelines([PIECE_HEADER.pack(skipped, len(data)), data])
                pipe.flush()
                self._ended.wait(_PIECE_SECONDS)


class _Stream(threading.Thread):
    """Copies standard output or error. Each has a thread, so that a slow reader of one delays only that."""

    def __init__(self, source: int, destination: int, copy: _Copy) -> None:
        super().__init__()
        self._source, self._destination, self._copy = source, destination, copy
        self.error_number = 0

    def run(self) -> None:
        # A terminal ends with an error, where a pipe gives b"".
        with suppress(OSError):
            while data := os.read(self._source, _READ_BYTES):
                self._copy.add(data)
                self._pass_on(memoryview(data))
        # If the reader has gone, the job now gets SIGPIPE, as it would have from the reader itself.
        os.close(self._source)
        os.close(self._destination)

    def wait_for_job_output(self, deadline: float) -> None:
        """Waits for the stream to end, however slow its reader is, but not for a daemon that holds it."""
        watcher = select.poll()
        watcher.register(self._source, select.POLLHUP)
        if watcher.poll(max(0.0, deadline - time.monotonic()) * 1000):
            self.join()

    def _pass_on(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._destination, data) :]
            except BlockingIOError:
                select.select([], [self._destination], [])
            except ConnectionError:
                raise
            except OSError as error:
                # Such as a full disk. Closing the stream would kill a job that can outlive that.
                self.error_number = error.errno or errno.EIO
                return


def _main(head_bytes: str, control: str, copy_pipe: str, *pairs: str) -> None:
    # A service manager signals every process, and the job may have last words.
    for ignored in (
        signal.SIGTERM,
        signal.SIGINT,
        signal.SIGHUP,
        signal.SIGQUIT,
        signal.SIGUSR1,
        signal.SIGUSR2,
    ):
        signal.signal(ignored, signal.SIG_IGN)
    copy = _Copy(int(head_bytes))
    streams = [_Stream(int(source), int(to), copy) for source, to in (pair.split(":") for pair in pairs)]
    for thread in (*streams, threading.Thread(target=copy.send_to, args=[int(copy_pipe)])):
        thread.start()
    with suppress(OSError):
        os.write(int(control), b"\0")
        os.read(int(control), 1)
        deadline = time.monotonic() + _LINGER_SECONDS
        for stream in streams:
            stream.wait_for_job_output(deadline)
        os.write(int(control), bytes(stream.error_number for stream in streams))
    copy.end()


if __name__ == "__main__":
    _main(*sys.argv[1:])
