"""Holds what waits for an actor's turn, in order.

Prefetch bounds the number of deliveries but not their size, so past a limit their bodies wait on disk.
"""

import asyncio
import contextlib
import os
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...broker.transport import Delivery
from .handler import Arrival

Entry = Arrival | asyncio.Future[None]

_MAX_BYTES_IN_MEMORY = 16 * 1024 * 1024
_MIN_BYTES_ON_DISK = 4 * 1024
# A file frees its space only once all of it has been read, so a backlog that never ends needs several.
_MAX_FILE_BYTES = 64 * 1024 * 1024


class _File:
    """Holds bodies in a file without a name. The broker would deliver all of them again."""

    def __init__(self) -> None:
        self.stream = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.size = 0
        self.bodies = 0


class _Place(NamedTuple):
    file: _File
    size: int
    offset: int


class Inbox:
    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self.bytes_in_memory = 0
        self._file: _File | None = None  # the one that is written to
        self._on_disk: dict[Delivery, _Place] = {}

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
        whole = entry
        if place := self._on_disk.get(entry):
            whole = replace(entry, body=os.pread(place.file.stream.fileno(), place.size, place.offset))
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
            if self._file is None or self._file.size >= _MAX_FILE_BYTES:
                self._file = _File()
            place = _Place(self._file, len(delivery.body), self._file.size)
            if os.pwrite(self._file.stream.fileno(), delivery.body, place.offset) == place.size:
                delivery = replace(delivery, body=b"")
                self._on_disk[delivery] = place
                self._file.size += place.size
                self._file.bodies += 1
        return delivery

    def _forget(self, delivery: Delivery) -> None:
        self.bytes_in_memory -= len(delivery.body)
        if place := self._on_disk.pop(delivery, None):
            place.file.bodies -= 1
            if not place.file.bodies:
                place.file.stream.close()
                if place.file is self._file:
                    self._file = None
