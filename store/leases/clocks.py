"""Reads and changes the stored history of the store's clock."""

import contextlib
from collections.abc import Callable

import msgspec

from ...rules.cluster.clock_history import ClockHistory
from ..database import Database
from ..records import pack

_unpack = msgspec.msgpack.Decoder(ClockHistory).decode


class Clocks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def history(self) -> ClockHistory | None:
        record = self._record()
        return _unpack(record) if record else None

    def change_history(self, change: Callable[[ClockHistory | None], ClockHistory | None]) -> None:
        """Applies `change` until it changes nothing more, since another node may write first."""
        database = self._database
        while True:
            record = self._record()
            history = _unpack(record) if record else None
            if (changed := change(history)) == history:
                return
            # On a shared store it commits by itself, so that a frozen node cannot keep the row locked.
            with database.writing() if database.is_exclusive else contextlib.nullcontext():
                database.rows("replace_clock_history", (pack(changed), record))

    def keys_to_repair(self, shard: int, now: float) -> list[str]:
        """Returns the schedules that a jump back may have affected. It reads every schedule."""
        rows = self._database.rows("keys_to_repair", (shard, int(now), int(now), now, shard, shard))
        return [key for (key,) in rows]

    def _record(self) -> bytes:
        return bytes(self._database.rows("clock_history")[0][0])
