"""Reads the keys of schedules, to suggest a name. Each read follows the primary key and has a limit."""

from collections.abc import Sequence

from ...messages.names import schedule_key, split_key
from ..database import Database


class Names:
    def __init__(self, database: Database) -> None:
        self._database = database

    def existing(self, keys: Sequence[str]) -> list[str]:
        rows = self._database.rows_for_keys("statuses_of_keys", keys)
        return [key for key, status in rows if status != "deleted"]

    def around(self, key: str, limit: int) -> list[str]:
        """Returns up to `limit` keys of the same namespace on each side of this one."""
        namespace = split_key(key)[0]
        rows = self._database.rows("keys_before", (schedule_key(namespace, ""), key, limit))
        rows += self._database.rows("keys_after", (key, _past(namespace), limit))
        return [other for other, status in rows if status != "deleted"]

    def namespaces(self, limit: int) -> list[str]:
        """Returns the first namespaces, by jumping from each to the next."""
        found: list[str] = []
        while len(found) < limit:
            rows = self._database.rows("first_key_from", (_past(found[-1]) if found else "",))
            if not rows:
                break
            found.append(split_key(rows[0][0])[0])
        return found


def _past(namespace: str) -> str:
    return f"{namespace}0"  # "0" follows "/"
