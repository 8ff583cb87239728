"""A put that would make a bad graph is refused by name, and changes nothing."""

import pytest


def put(schedule, namespace="default", **definition):
    definition = {"every": 60} | definition
    return {"type": "put_schedule", "namespace": namespace, "schedule": schedule, "definition": definition}


def refusal(world, command):
    before = world.listing("list_schedules")
    reply = world.request(command)
    assert (reply.error.code, world.listing("list_schedules")) == ("invalid", before)
    return reply.error.message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"every": None, "after": "up"}, "after: needs due times"),
        ({"after": "down"}, "would make a cycle: down after down"),
        ({"after": "up", "protocol": "watch"}, 'after: cannot apply with protocol = "watch"'),
        ({"after": [{"match": "latest"}]}, "schedule: is required"),
        ({"after": [{"schedule": "up", "match": "any"}]}, "match:"),
        ({"after": [{"schedule": "up", "offset": "soon"}]}, "offset:"),
        ({"after": [7]}, "expected a schedule's name or a table"),
        ({"after": [f"up-{number}" for number in range(101)]}, "100"),
        ({"upstream_timeout": "1h"}, "upstream_timeout: applies only with after"),
    ],
)
def test_a_bad_definition_names_its_key(world, keys, words):
    assert words in refusal(world, put("down", **keys))


def test_a_cycle_is_named_across_namespaces(world):
    world.put("a", every=60, after={"schedule": "b", "namespace": "finance"})
    world.put("b", "finance", every=60, after={"schedule": "c", "namespace": "default"})
    message = refusal(world, put("c", after="a"))
    assert message == "c: after: would make a cycle: c after a after finance/b after c"


def test_a_list_is_checked_against_its_own_earlier_commands(world):
    delete = {"type": "delete_schedule", "schedule": "a"}
    replies = world.request([put("a", after="b"), put("b", after="a"), delete, put("b", after="a")])
    assert [reply.ok for reply in replies] == [True, False, True, True]
    assert [reply.ok for reply in world.request([put("b"), put("a", after="b")])] == [True, True]


def test_a_schedule_that_is_only_sent_cannot_be_an_upstream_whichever_comes_first(world):
    world.put("up", every=60, protocol="send")
    assert '"up" has protocol = "send"' in refusal(world, put("down", after="up"))
    world.put("up", every=60)
    world.put("down", every=60, after="up")
    assert '"down" runs after it' in refusal(world, put("up", protocol="send"))
