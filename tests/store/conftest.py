"""Another database joins the suite by adding its class to `PLACES`."""

import contextlib
import sqlite3
from itertools import repeat

import psycopg
import pytest

from dueline.store.opening import open_store
from dueline.store.statements import fill, statements


def sql(dialect, name, placeholder, **parts):
    """Returns a statement as it is for one set of parameters."""
    return fill(statements(dialect)[name], repeat(placeholder), keys="{}", using="", **parts)


class SqlitePlace:
    """Where one store lives, and a way into it that is not Dueline's."""

    dialect = "sqlite"

    def __init__(self, request):
        self.path = request.getfixturevalue("tmp_path") / "state" / "store.db"
        self.url = f"sqlite:///{self.path}"

    def execute(self, statement, parameters=()):
        with contextlib.closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return connection.execute(statement, parameters).fetchall()

    def plan(self, name, conditions="", parameters=None):
        statement = sql(self.dialect, name, "?", conditions=conditions, rows="({}, {}, {}, {})")
        rows = self.execute(f"EXPLAIN QUERY PLAN {statement}", parameters or [1] * statement.count("?"))
        # Before 3.36 a plan says "SEARCH TABLE runs".
        return [row[-1].replace(" TABLE ", " ") for row in rows]

    def unindexed_steps(self, name, conditions="", parameters=None):
        steps = self.plan(name, conditions, parameters)
        return [step for step in steps if step.startswith("SCAN") or "FOR ORDER BY" in step]


class PostgresPlace:
    dialect = "postgres"

    def __init__(self, request):
        self.url = request.getfixturevalue("postgres_url")

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def plan(self, name, conditions=""):
        """On empty tables any plan is cheap, so scans and sorts are chosen only where there is no other."""
        statement = sql(self.dialect, name, "'1'", conditions=conditions)
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("SET enable_seqscan = off; SET enable_sort = off; SET enable_bitmapscan = off")
            return [step for (step,) in connection.execute(f"EXPLAIN {statement}")]

    def unindexed_steps(self, name, conditions=""):
        steps = self.plan(name, conditions)
        is_searched = any("Index Cond" in step for step in steps)
        return [step for step in steps if not is_searched or "Seq Scan" in step]


PLACES = {"sqlite": SqlitePlace, "postgres": PostgresPlace}


@pytest.fixture(params=PLACES)
def place(request):
    return PLACES[request.param](request)


@pytest.fixture
def opened(place):
    """Opens the store, and closes it at the end of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda shard_count=None: stack.enter_context(
            contextlib.closing(open_store(place.url, shard_count))
        )


@pytest.fixture
def store(opened):
    return opened(4)
