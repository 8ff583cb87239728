"""Numbered migrations. They only add, so the release before can still use a store that has had them."""

from importlib import resources
from typing import NamedTuple

from .database import Database, StoreRefusal


class Migration(NamedTuple):
    version: int
    script: str
    # The oldest schema version whose code may still use the store afterwards.
    oldest_reader: int


MIGRATIONS = (
    Migration(1, "001_initial.sql", oldest_reader=1),
    Migration(2, "002_levels.sql", oldest_reader=1),
    Migration(3, "003_clocks.sql", oldest_reader=1),
)
SCHEMA_VERSION = MIGRATIONS[-1].version


def migrate(database: Database) -> None:
    """To be called in a write transaction. Nodes that start together take turns."""
    database.rows("lock_schema")
    database.rows("create_migrations")
    version, oldest_reader = database.rows("schema_version")[0]
    if oldest_reader > SCHEMA_VERSION:
        raise StoreRefusal(
            f"the store has schema version {version} and needs code that knows version {oldest_reader}; "
            f"this Dueline knows {SCHEMA_VERSION}, so upgrade it"
        )
    folder = resources.files(__package__) / "sql" / database.dialect
    for migration in MIGRATIONS[version:]:
        database.run_script((folder / migration.script).read_text(encoding="utf-8"))
        database.rows("add_migration", (migration.version, migration.oldest_reader))
