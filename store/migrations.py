"""Brings a store up to date with `schema/`. Migrations only add, so the release before can still use it."""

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
    Migration(2, "002_levels.{dialect}.sql", oldest_reader=1),
    Migration(3, "003_clocks.{dialect}.sql", oldest_reader=1),
    Migration(4, "004_troubles.sql", oldest_reader=1),
    Migration(5, "005_steps.sql", oldest_reader=1),
    Migration(6, "006_dependencies.sql", oldest_reader=1),
    Migration(7, "007_deadline_graph.sql", oldest_reader=1),
    Migration(8, "008_pools.sql", oldest_reader=1),
    Migration(9, "009_windows.sql", oldest_reader=1),
    Migration(10, "010_identities.sql", oldest_reader=1),
)
SCHEMA_VERSION = MIGRATIONS[-1].version

# What fills the slots of a script that serves both databases. In both, text sorts by its bytes.
_SLOTS = {
    "text": {"sqlite": "TEXT", "postgres": 'TEXT COLLATE "C"'},
    "bigint": {"sqlite": "INTEGER", "postgres": "BIGINT"},
    "serial": {"sqlite": "INTEGER", "postgres": "BIGINT GENERATED ALWAYS AS IDENTITY"},
    "real": {"sqlite": "REAL", "postgres": "DOUBLE PRECISION"},
    "blob": {"sqlite": "BLOB", "postgres": "BYTEA"},
    "in_key_order": {"sqlite": " WITHOUT ROWID", "postgres": ""},
}


def migrate(database: Database) -> None:
    """Applies the missing migrations, inside the caller's transaction. Other nodes wait for it."""
    database.rows("lock_schema")
    database.rows("create_migrations")
    version, oldest_reader = database.rows("schema_version")[0]
    if oldest_reader > SCHEMA_VERSION:
        raise StoreRefusal(
            f"the store has schema version {version} and needs code that knows version {oldest_reader}; "
            f"this Dueline knows {SCHEMA_VERSION}, so upgrade it"
        )
    for migration in (each for each in MIGRATIONS if each.version > version):
        file = resources.files(__package__) / "schema" / migration.script.format(dialect=database.dialect)
        database.run_script(for_dialect(file.read_text(encoding="utf-8"), database.dialect))
        database.rows("add_migration", (migration.version, migration.oldest_reader))


def for_dialect(script: str, dialect: str) -> str:
    """Returns a script with the types of one database in its slots."""
    return script.format_map({slot: by_dialect[dialect] for slot, by_dialect in _SLOTS.items()})
