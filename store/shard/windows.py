"""Reads the maintenance windows, and how far each shard has taken them in."""

from ...rules.windows import Windows
from ..database import Database
from ..records import unpack_window_revision


class StoredWindows:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: Windows | None = None

    def read(self) -> Windows | None:
        """Returns the windows, or None if none was ever put. Unless they changed, it reads one number."""
        version, known = self._database.rows("newest_window_version")[0][0], self._known
        if version is None:
            return None
        if known is None or known.version != version:
            rows = self._database.rows("window_revisions")
            known = self._known = Windows(unpack_window_revision(record) for (record,) in rows)
        return known

    def versions(self) -> dict[int, int]:
        """Returns the version that each shard obeys. One that has yet to see a window is left out."""
        return dict(self._database.rows("window_versions"))

    def keys_with_waiting_starts(self, shard: int) -> list[str]:
        return sorted(key for (key,) in self._database.rows("keys_with_waiting_starts", (shard,)))
