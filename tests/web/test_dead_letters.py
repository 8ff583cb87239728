"""`dueline dead`, through a node."""

import json

import pytest

from tests.support.command_line import dueline
from tests.support.waiting import until
from tests.web.helpers import TOKEN, send

pytestmark = pytest.mark.xdist_group("web")


def test_letters_are_listed_replayed_and_purged(node, namespace):
    def dead(*arguments, **options):
        done = dueline("dead", *arguments, "--server", node.http, "--token", TOKEN, **options)
        assert done.exit_code == 0, done.output
        return done.stdout

    def bodies():
        # A reading moves each letter to the back, so one that arrives meanwhile may be on either side of it.
        items = json.loads(dead("list", "--match", namespace, "--json"))["items"]
        return sorted((item["body"] for item in items), key=str)

    sent = [{"type": f"{namespace}-{number}"} for number in range(2)]
    send(node, sent)
    until(lambda: bodies() == sent)
    deaths = node.metric("dueline_dead_letters_total")
    assert dead("replay", "--match", f"{namespace}-0") == "Replayed 1.\n"
    until(lambda: node.metric("dueline_dead_letters_total") == deaths + 1 and bodies() == sent)
    assert "Purged 1." in dead("purge", "--match", f"{namespace}-1", input="y\n")
    until(lambda: bodies() == sent[:1])

    assert send(node, {"type": "list"}, {}, "dead-letters").status == 401
    for widening in ({"mach": "x"}, {"ids": []}, {"match": ""}):
        assert send(node, {"type": "purge", **widening}, inbox="dead-letters").status == 400
    assert "needs a token" in dueline("dead", "purge", "--yes", "--server", node.http).stderr
    until(lambda: bodies() == sent[:1])
