"""The builds of SQLite that systems ship."""

import contextlib
import re
import sqlite3

import pytest

from dueline.store.database import StoreRefusal
from dueline.store.opening import open_database, open_store
from dueline.store.statements import statements

# Syntax and functions that came after 3.33.
NEWER = re.compile(
    r"\b(RETURNING|MATERIALIZED|DISTINCT FROM|(RIGHT|FULL)( OUTER)? JOIN|sqlite_schema)\b|->"
    r"|\b(unixepoch|concat|string_agg|octet_length|substring|floor|ceil|format)\(",
    re.IGNORECASE,
)


def test_no_statement_needs_more_than_the_oldest_version_has():
    assert [name for name, statement in statements("sqlite").items() if NEWER.search(statement)] == []


def test_an_older_version_is_refused_before_any_file_is_made(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 32, 3))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.32.3")
    with pytest.raises(
        StoreRefusal, match=r"expected SQLite 3\.33\.0 or newer, but this Python has 3\.32\.3"
    ):
        open_store(f"sqlite:///{tmp_path}/store.db")
    assert list(tmp_path.iterdir()) == []


def test_commits_reach_the_disk_on_macos_too(tmp_path):
    database = open_database(f"sqlite:///{tmp_path}/store.db")
    with contextlib.closing(database), database._connected() as connection:
        assert connection.execute("PRAGMA fullfsync").fetchall() == [(1,)]
