"""Arrivals in a file, for a worker that runs its functions in several processes."""

import functools
import os
import time
from pathlib import Path

from .arrivals import UNKNOWN_TIME, Arrival, Progress


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, schedule: str) -> None:
        os.write(self._descriptor, f"{schedule} {time.time()}\n".encode())

    def progress(self) -> Progress:
        return Progress(self._path.read_bytes().count(b"\n"), 0, 0)

    def arrivals(self) -> list[Arrival]:
        whole_lines = self._path.read_text().split("\n")[:-1]
        return [Arrival(name, UNKNOWN_TIME, float(at)) for name, at in map(str.split, whole_lines)]

    @functools.cached_property
    def _descriptor(self) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_APPEND)
