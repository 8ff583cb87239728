"""A definition means the same whatever came before it in its list."""

import itertools

import msgpack
import pytest

from dueline.definitions.definition_reader import DefinitionCache, read_definition
from dueline.messages.errors import Refusal
from dueline.rules.times import check_times

CELERY = {"every": 60, "protocol": "celery", "timeout": 5}
TABLES = [
    {"every": 60},
    {"every": 60.0},
    {"every": "60"},
    {"every": True},
    {"every": 1},
    {"every": 2**70},
    {"every": 60, "input": None},
    {"every": 60, "input": 1},
    {"every": 60, "input": {"b": 1, "a": [2]}},
    {"every": 60, "input": {1: "a key that is not text"}},
    {"every": 60, "input": "x" * 300_000},
    {"every": 60, "task": "\udcff"},
    {"at": msgpack.Timestamp(1_900_000_000)},
    {"at": msgpack.Timestamp(1_900_000_001)},
    CELERY,
    {**CELERY, "input": {"args": [1]}},
    {**CELERY, "input": {"arguments": [1]}},
]


def outcome(read, table):
    try:
        return read(table)
    except Refusal as refusal:
        return refusal.code, refusal.problems


def test_each_table_reads_after_any_other_as_it_does_alone():
    for first, second in itertools.product(TABLES, repeat=2):
        definitions = DefinitionCache(lambda _: None)
        outcome(definitions.read, first)
        assert outcome(definitions.read, second) == outcome(read_definition, second), (first, second)


def test_tables_that_differ_only_in_their_input_are_read_once():
    checked = []
    definitions = DefinitionCache(checked.append)
    one, other = (definitions.read({"cron": "0 8 * * *", "input": tenant}) for tenant in (1, 2))
    assert one.times is other.times
    assert one.input != other.input
    assert checked == [one]


def test_a_table_that_fails_the_check_fails_it_every_time():
    definitions = DefinitionCache(lambda definition: check_times(definition.times))
    for tenant in (1, 2):
        with pytest.raises(Refusal, match="never fire"):
            definitions.read({"cron": "0 8 30 2 *", "input": tenant})
