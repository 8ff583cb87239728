"""Keeps a file for each alarm that `notify` holds, in case the broker drops the alarm.

A policy's `delivery-limit` makes RabbitMQ delete a message that has been given back a few times, and the
account of `notify` may not publish it again.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import structlog

from .alarm_text import Alarm

log = structlog.get_logger()


def spool_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "dueline", "alarms")


class AlarmSpool:
    """The files of held alarms. A file error costs only a warning, since alarms must flow on a full disk."""

    def __init__(self, directory: Path, location: str) -> None:
        """`location` names the virtual host, which keeps apart installations that share a directory."""
        self._directory = directory
        self._prefix = hashlib.sha256(location.encode()).hexdigest()[:16]
        self._paths: dict[bytes, Path] = {}
        self._has_warned = False

    def load(self) -> dict[bytes, Alarm]:
        """Returns what an earlier process left, oldest first, each under the digest of its message."""
        alarms: dict[bytes, Alarm] = {}
        with self._or_warn():
            for path in sorted(self._directory.glob(f"{self._prefix}-*.json")):
                with self._or_warn():
                    digest, alarm = msgspec.json.decode(path.read_bytes(), type=tuple[bytes, Alarm])
                    if digest in alarms:
                        path.unlink(missing_ok=True)
                    else:
                        alarms[digest], self._paths[digest] = alarm, path
        return alarms

    def add(self, digest: bytes, alarm: Alarm) -> None:
        if digest in self._paths:
            return
        path = self._directory / f"{self._prefix}-{time.time_ns():020}-{digest.hex()[:16]}.json"
        with self._or_warn():
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            unfinished = self._directory / f"{self._prefix}-{os.getpid()}.tmp"
            unfinished.write_bytes(msgspec.json.encode((digest, alarm)))
            self._paths[digest] = unfinished.replace(path)

    def remove(self, digest: bytes) -> None:
        if path := self._paths.pop(digest, None):
            with self._or_warn():
                path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _or_warn(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, msgspec.MsgspecError) as error:
            if not self._has_warned:
                log.warning("alarm_spool_failed", directory=str(self._directory), error=str(error))
            self._has_warned = True
