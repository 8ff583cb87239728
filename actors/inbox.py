"""What waits for an actor's turn, in order.

Prefetch bounds the number of deliveries but not their size, so past a limit their bodies wait on disk.
"""

import asyncio
import contextlib
import os
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from typing import IO, NamedTuple

from msgspec.structs import replace

from ..broker.transport import Delivery
from .turns import Arrival

Entry = Arrival | asyncio.Future[None]

_MAX_BYTES_IN_MEMORY = 16 * 1024 * 1024
_MIN_BYTES_ON_DISK = 4 * 1024


class _Place(NamedTuple):
    size: int
    offset: int


class Inbox:
    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self.bytes_in_memory = 0
        # The file has no name, and holds nothing that the broker would not deliver again.
        self._file: IO[bytes] | None = None
        self._on_disk: dict[Delivery, _Place] = {}
        self._file_size = 0

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, entry: Entry) -> None:
        if isinstance(entry, Delivery):
            if self.bytes_in_memory > _MAX_BYTES_IN_MEMORY and len(entry.body) >= _MIN_BYTES_ON_DISK:
                entry = self._write(entry)
            self.bytes_in_memory += len(entry.body)
        self._entries.append(entry)

    def put_back(self, deliveries: Sequence[Delivery]) -> None:
        self._entries.extendleft(reversed(deliveries))
        self.bytes_in_memory += sum(len(delivery.body) for delivery in deliveries)

    def popleft(self) -> Entry:
        entry = self._entries.popleft()
        if not isinstance(entry, Delivery):
            return entry
        place = self._on_disk.get(entry)
        whole = replace(entry, body=os.pread(self._file.fileno(), *place)) if place and self._file else entry
        self._forget(entry)
        return whole

    def remove(self, is_unwanted: Callable[[Entry], bool]) -> None:
        for entry in self._entries:
            if isinstance(entry, Delivery) and is_unwanted(entry):
                self._forget(entry)
        self._entries = deque(entry for entry in self._entries if not is_unwanted(entry))

    def _write(self, delivery: Delivery) -> Delivery:
        """Returns the delivery without its body, or as it was if the disk is full."""
        with contextlib.suppress(OSError):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            place = _Place(len(delivery.body), self._file_size)
            if os.pwrite(self._file.fileno(), delivery.body, place.offset) == place.size:
                delivery = replace(delivery, body=b"")
                self._on_disk[delivery] = place
                self._file_size += place.size
        return delivery

    def _forget(self, delivery: Delivery) -> None:
        self.bytes_in_memory -= len(delivery.body)
        if self._on_disk.pop(delivery, None) and not self._on_disk and self._file:
            self._file.close()
            self._file, self._file_size = None, 0
