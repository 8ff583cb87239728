"""Keeps the incidents and the undelivered pages of `notify` in a file, across restarts.

It also covers a policy's `delivery-limit`, which makes RabbitMQ delete a message that has been given back a
few times. The account of `notify` may not publish it again.
"""

import asyncio
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import structlog
from msgspec import Struct, field

from ...rules.paging.pages import Page
from ...rules.paging.paging import PagingState

log = structlog.get_logger()


class SavedState(Struct):
    paging: PagingState = field(default_factory=PagingState)
    pending: list[tuple[str, Page]] = []  # each with its target


def state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "dueline", "alarms")


class StateFile:
    """A file error costs only a warning, since pages must flow on a full disk."""

    def __init__(self, directory: Path, location: str) -> None:
        """`location` names the virtual host, which keeps apart installations that share a directory."""
        self._path = directory / f"{hashlib.sha256(location.encode()).hexdigest()[:16]}.json"
        self._is_failing = False
        # A slow disk then delays no page, and the writes keep their order.
        self._thread = ThreadPoolExecutor(1)

    def load(self) -> SavedState:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=SavedState)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, msgspec.MsgspecError) as error:
            log.warning("notify_state_not_read", file=str(self._path), error=str(error))
        return SavedState()

    async def save(self, state: SavedState) -> bool:
        """Replaces the file with the state as it is now, and says whether that worked."""
        return await asyncio.wrap_future(self._thread.submit(self._write, msgspec.json.encode(state)))

    def _write(self, content: bytes) -> bool:
        unfinished = self._path.with_suffix(".tmp")
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with unfinished.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self._path)
        except OSError as error:
            if not self._is_failing:
                log.warning("notify_state_not_saved", file=str(self._path), error=str(error))
            self._is_failing = True
        else:
            self._is_failing = False
        return not self._is_failing
