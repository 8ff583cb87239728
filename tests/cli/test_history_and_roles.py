"""`dueline history`, `token` and `user`, as people type them."""

import json

import pytest

from tests.support.world_command_line import run_command


def output(world, line):
    done = run_command(world, f"dueline {line}")
    assert done.exit_code == 0, done.stderr
    return done.stdout


def changes(world, arguments=""):
    entries = json.loads(output(world, f"history {arguments} --json"))
    return [(each["action"], each["name"], each["note"]) for each in reversed(entries)]


def test_changes_of_pools_and_windows_take_a_note(world):
    output(world, "pool put db --slots 2 --note one")
    output(world, "window put upgrade --cron '0 3 * * *' --duration 1h --note two")
    output(world, "pool delete db --note three")
    output(world, "window delete upgrade --note four")
    assert changes(world) == [
        ("put_pool", "db", "one"),
        ("put_window", "upgrade", "two"),
        ("delete_pool", "db", "three"),
        ("delete_window", "upgrade", "four"),
    ]


@pytest.mark.parametrize("place", ["", "-n billing"])
def test_the_history_of_roles_is_found_from_any_namespace(world, place):
    output(world, "token create ci --role admin -n search")
    output(world, "user grant ada --role viewer")
    made, granted = ("create_token", "token:ci", None), ("grant_user", "user:ada", None)
    assert changes(world, f"--kind access {place}") == [made, granted]
    assert changes(world, f"token:ci --kind access {place}") == [made]


def test_a_sender_without_its_kind_is_refused(world):
    refused = run_command(world, "dueline history --by ci")
    assert (refused.exit_code, "by: expected token:NAME, user:NAME" in refused.stderr) == (2, True)
    assert changes(world, "--by token:ci") == changes(world, "--by dueline") == []


def test_a_name_may_be_written_as_the_listings_show_it(world):
    def holders():
        return [grant.identity for grant in world.store.identities.grants()]

    output(world, "token create ci --role admin")
    output(world, "user grant user:ada --role viewer")
    output(world, "user grant sso:bob@example.com --role viewer")
    assert sorted(holders()) == ["sso:bob@example.com", "token:ci", "user:ada"]
    for line in ("token revoke token:ci", "user revoke user:ada", "user revoke sso:bob@example.com"):
        output(world, line)
    assert holders() == []
