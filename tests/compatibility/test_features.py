"""Nothing that the first release cannot read reaches it."""

import json
import subprocess
import sys

import pytest

from dueline.messages.features import FEATURES, LEVEL
from dueline.store.database import StoreError
from tests.compatibility import words
from tests.support import first_release

# New words that no feature brings, each with what keeps it from an older node.
KEPT_FROM_OLDER_NODES = {
    "note": "an older node ignores it where it is new, and loses only the note",
}
# Stored fields go by position, so the first release may have another name for one.
RENAMED = {
    "Era.status": "Revision.status",
    "Breach.cause": "StoredViolation.cause",
    "Breach.violation_type": "StoredViolation.violation_type",
}


def test_every_new_word_belongs_to_a_feature_or_is_kept_from_older_nodes():
    printed = subprocess.check_output([sys.executable, words.__file__], env=first_release.environment())
    old = {(RENAMED.get(place, place), word) for place, word in json.loads(printed)}
    new = words.known_words()
    assert old <= new
    assert {word for _, word in new - old} == {
        *(word for feature in FEATURES for word in feature.brings.split()),
        *KEPT_FROM_OLDER_NODES,
    }, "an older node fails on a new word: see messages/features.py"


def test_no_feature_is_above_this_release_s_level():
    assert all(1 < feature.level <= LEVEL for feature in FEATURES)


def put(schedule, **definition):
    return {"type": "put_schedule", "schedule": schedule, "definition": definition}


@pytest.fixture
def old_node(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("dueline.store.leases.nodes.LEVEL", 1)
        world.store.leases.renew("old", 10)


@pytest.mark.usefixtures("old_node")
def test_only_the_commands_that_use_the_feature_are_refused_and_only_while_the_old_node_is_live(world):
    replies = world.request([put("a", catchup="each"), put("b", catchup="latest"), put("c", catchup="each")])
    assert [reply.ok for reply in replies] == [False, True, False]
    assert replies[2].error.code == "invalid"
    assert replies[2].error.message.startswith('c: catchup = "each": needs feature level 2')
    assert [each.schedule for each in world.listing("list_schedules")] == ["b"]
    assert world.command("shards", None).required_level == 1

    world.advance(11)
    world.put("a", catchup="each")
    assert world.command("shards", None).required_level == 2


@pytest.mark.usefixtures("old_node")
def test_puts_of_one_definition_are_each_judged_by_their_own_options(world):
    options = [{}, {"if_absent": True}, {"if_absent": True}, {}, {"withdraw": True}]
    replies = world.request([put(f"s{n}", every="1h", input=n) | its for n, its in enumerate(options)])
    assert [reply.ok for reply in replies] == [True, False, False, True, False]
    assert replies[2].error.message.startswith("s2: if_absent: needs feature level 2")


@pytest.mark.usefixtures("old_node")
def test_a_refused_command_that_nobody_waits_for_becomes_a_dead_letter(world):
    world.request(put("a", catchup="each"), reply=False)
    (letter,) = world.dead_letters()
    assert '"old" has level 1' in letter.error


def test_a_store_that_fails_is_asked_once_for_a_list_and_the_commands_may_be_sent_again(world, monkeypatch):
    calls = []

    def fail(feature):
        calls.append(feature)
        raise StoreError("the store is away")

    monkeypatch.setattr(world.store.levels, "require", fail)
    replies = world.request([put(name, catchup="each") for name in "abc"])
    assert ([reply.error.code for reply in replies], len(calls)) == (["unavailable"] * 3, 1)
