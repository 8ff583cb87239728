"""Follows a node's peak of memory, and kills the node before it can exhaust the machine."""

import contextlib
import threading
from typing import Self

from .node_process import NodeProcess

_POLL_SECONDS = 0.05


class MemoryGuard:
    """Watches while it is entered. The peak covers every process that the node has been, over restarts."""

    def __init__(self, node: NodeProcess, limit_mebibytes: float) -> None:
        self._node = node
        self._limit_mebibytes = limit_mebibytes
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self.peak_mebibytes = 0.0

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    @property
    def has_killed(self) -> bool:
        return self.peak_mebibytes > self._limit_mebibytes

    def _watch(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            # A node that is being restarted has no process, or one without memory.
            with contextlib.suppress(OSError, IndexError):
                self.peak_mebibytes = max(self.peak_mebibytes, self._node.peak_rss_mebibytes())
            if self.has_killed:
                self._node.kill()
                return
