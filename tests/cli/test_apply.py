import json
from pathlib import Path

import pytest

from dueline.cli.subcommands import apply
from tests.cli.terminal import at_a_terminal
from tests.support.command_line import dueline

YEARLY = {"cron": "@yearly"}


@pytest.fixture
def write(namespace):
    def write(**schedules):
        Path("s.json").write_text(json.dumps({"namespace": namespace, "schedules": schedules}))
        return "s.json"

    return write


def names(client, **filters):
    return [each.schedule for each in client.iter_schedules(**filters)]


def test_a_dry_run_shows_what_applying_then_does(client, namespace, write):
    file = write(a=YEARLY)
    diff = '+ a\n    + cron = "@yearly"\n'
    assert dueline("apply", file, "--dry-run").stdout == (
        f"{diff}{namespace}: 1 to create, 0 to update, 0 to delete, 0 unchanged. This was a dry run.\n"
    )
    assert names(client) == []
    result = dueline("apply", file)
    assert result.stdout == f"{diff}{namespace}: 1 created, 0 updated, 0 deleted, 0 unchanged.\n"
    assert (result.exit_code, result.stderr) == (0, "")
    assert client.describe("a").definition == YEARLY


def test_the_diff_is_of_meaning_and_not_of_spelling(client, namespace, write):
    before = {"every": "1d", "overlap": "skip", "jitter": "5s", "input": {"n": 1}}
    tokens = client.put_schedules({"respelt": before, "edited": before})
    file = write(
        respelt={"every": "24h", "jitter": 5, "input": {"n": 1}},
        edited={"every": "24h", "queue": "other", "input": {"n": True}},
    )
    assert dueline("apply", file).stdout.splitlines() == [
        "~ edited",
        '    + queue = "other"',
        '    - input = {"n": 1}',
        '    + input = {"n": true}',
        '    - jitter = "5s"',
        f"{namespace}: 0 created, 1 updated, 0 deleted, 1 unchanged.",
    ]
    assert client.describe("respelt").conflict_token == tokens["respelt"]
    assert client.describe("edited").definition["queue"] == "other"


def test_an_edit_made_meanwhile_is_kept_and_stops_the_pruning(client, write, monkeypatch):
    client.put_schedules({"contested": YEARLY, "old": YEARLY})
    plan = apply.plan

    def plan_while_someone_edits(*arguments, **options):
        client.put_schedule("contested", {"description": "theirs"})
        return plan(*arguments, **options)

    monkeypatch.setattr(apply, "plan", plan_while_someone_edits)
    result = dueline("apply", write(contested={"description": "ours"}, new={}), "--prune", "--yes", "--json")
    assert result.exit_code == 1
    assert "contested: was changed by someone else" in result.stderr
    failed = {each["schedule"]: bool(each["error"]) for each in json.loads(result.stdout)["schedules"]}
    assert failed == {"contested": True, "new": False, "old": True}
    assert client.describe("contested").definition == {"description": "theirs"}
    assert names(client) == ["contested", "new", "old"]


def test_pruning_needs_consent_and_keeps_to_the_files_namespace(client, namespace, write):
    client.put_schedule("old", YEARLY)
    client.put_schedule("old", YEARLY, namespace=f"{namespace}-2")
    file = write(new=YEARLY)

    refused = dueline("apply", file, "--prune")
    assert (refused.exit_code, "--yes" in refused.stderr, "- old" in refused.stdout) == (2, True, True)
    assert "1 to delete" in dueline("apply", file, "--prune", "--dry-run").stdout
    assert names(client) == ["old"]
    assert dueline("apply", file).exit_code == 0
    assert names(client) == ["new", "old"]
    assert dueline("apply", file, "--prune", "--yes").exit_code == 0
    assert (names(client), names(client, namespace=f"{namespace}-2")) == (["new"], ["old"])


@pytest.mark.parametrize(("answer", "status", "left"), [("\n", 1, ["old"]), ("y\n", 0, ["new"])])
def test_at_a_terminal_it_asks_and_shows_progress(client, namespace, write, answer, status, left):
    client.put_schedule("old", YEARLY)
    exited, _, screen = at_a_terminal("apply", write(new=YEARLY), "--prune", typed=answer)
    assert f"Delete 1 schedule from the namespace {namespace}? [y/N]" in screen
    assert (exited, names(client), "Applying" in screen) == (status, left, status == 0)


def test_a_namespace_flag_that_contradicts_the_file_is_refused(client, namespace, write):
    result = dueline("apply", write(a=YEARLY), "-n", f"{namespace}-2")
    assert (result.exit_code, "--namespace" in result.stderr) == (2, True)
    assert names(client) == names(client, namespace=f"{namespace}-2") == []


def test_a_file_with_one_mistake_changes_nothing(client, write):
    result = dueline("apply", write(good=YEARLY, bad={"overlap": "bufer_one"}))
    assert (result.exit_code, 'did you mean "buffer_one"' in result.stderr, names(client)) == (2, True, [])


def test_more_schedules_than_one_list_or_page_holds(client, write):
    file = write(**{f"s{number:04}": {"labels": {"size": "big"}} for number in range(1_100)})
    assert "1,100 created" in dueline("apply", file).stdout
    assert "1,100 unchanged" in dueline("apply", file).stdout
    assert len(dueline("pause", "-l", "size=big").stdout.splitlines()) == 1_100
    assert len(json.loads(dueline("list", "--state", "paused", "--json").stdout)) == 1_100
