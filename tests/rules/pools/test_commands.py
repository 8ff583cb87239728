"""Putting, listing and deleting pools, by message and from the command line."""

import json

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.definitions.pool_reader import read_pool
from dueline.messages.errors import Refusal
from tests.rules.pools.helpers import pool, put_pool, trigger_many
from tests.support.world_command_line import run_command


@pytest.mark.parametrize(
    ("written", "rate"),
    [
        ("5/s", 5),
        ("90 / min", 1.5),
        ("36 per hour", 0.01),
        ("3/10m", 0.005),
        ("0.5/s", 0.5),
        ("2 a Second", 2),
    ],
)
def test_a_rate_is_read_as_people_write_it(written, rate):
    assert read_pool({"rate": written}).rate == pytest.approx(rate)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({}, "db: slots: a pool needs slots, a rate or both"),
        ({"slots": -1}, "db: slots: expected a whole number from 0"),
        ({"slot": 1}, "db: slot: the key"),
        ({"rate": 5}, "db: rate: expected starts and a period"),
        ({"rate": "5/0s"}, "db: rate: expected starts and a period"),
        ({"rate": "0/s"}, "db: rate: expected more than 0 starts"),
        ({"rate": "11/ms"}, 'db: rate: "11/ms" is over the limit'),
    ],
)
def test_a_bad_definition_is_refused_with_its_key(world, definition, message):
    assert world.request(
        {"type": "put_pool", "pool": "db", "definition": definition}
    ).error.message.startswith(message)


def test_a_watched_job_cannot_have_a_pool():
    with pytest.raises(Refusal, match="pool: cannot apply"):
        read_definition({"every": 60, "protocol": "watch", "pool": "db"})


def test_a_repeated_request_does_not_undo_a_later_one(world):
    first = {"type": "put_pool", "pool": "db", "definition": {"slots": 1}, "request_id": "one"}
    delete = {"type": "delete_pool", "pool": "db", "request_id": "two"}
    replies = [
        world.request(each) for each in (first, delete, delete, first, delete | {"request_id": "three"})
    ]
    assert [reply.ok for reply in replies] == [True, True, True, True, False]
    assert (replies[-1].error.code, world.listing("list_pools")) == ("not_found", [])


def test_pools_are_listed_by_namespace_and_in_pages(world):
    for namespace, name in (("a", "x"), ("a", "y"), ("a-b", "x"), ("default", "z")):
        put_pool(world, name, namespace, slots=1)
    assert [each.pool for each in world.listing("list_pools", namespace="a", limit=1)] == ["x", "y"]
    assert len(world.listing("list_pools", namespace="*", limit=1)) == 4
    assert [each.namespace for each in world.listing("list_pools", namespace="*", pool="x")] == ["a-b", "a"]


def test_the_command_line_changes_one_limit_and_keeps_the_other(world):
    assert run_command(world, "dueline pool put db --slots 1 --rate 100/s").exit_code == 0
    ids = trigger_many(world, 2)
    changed = run_command(world, "dueline pool put db --slots 0").stdout
    assert changed == "db has 0 slots and a rate of 100/s: 1 in use, 1 waiting.\n"
    shown = run_command(world, "dueline pool show db").stdout
    assert shown.index("Holder") < shown.index(ids[0]) < shown.index("Waiter") < shown.index(ids[1])
    assert json.loads(run_command(world, "dueline pool list --json").stdout)[0]["waiting"] == 1
    run_command(world, "dueline pool put db --rate none")
    assert pool(world).definition == {"slots": 0}
    run_command(world, "dueline pool delete db")
    assert "deleted, so it limits nothing" in run_command(world, "dueline pool list").stdout


def test_the_metrics_show_a_pool_s_use(world):
    put_pool(world, slots=1)
    ids = trigger_many(world, 3)
    world.advance_to(10)
    names = ("slots", "slots_in_use", "waiting", "oldest_wait_seconds")
    assert [world.metric(f"dueline_pool_{name}", pool="db") for name in names] == [1, 1, 2, 10]
    world.complete(ids[0])
    assert world.timer("dueline_pool_wait_seconds", pool="db") == (2, 10)


def test_describe_shows_a_waiter_in_the_buffer_and_not_as_running(world):
    put_pool(world, slots=1)
    first, second = trigger_many(world, 2)
    found = world.describe()
    assert [[run.run_id for run in runs] for runs in (found.running, found.buffer)] == [[first], [second]]
