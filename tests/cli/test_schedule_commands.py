"""list, describe, runs, pause, resume, delete, trigger and cancel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.helpers import dead_broker, rows_of
from tests.support.command_line import dueline
from tests.support.plain_client import PlainClient
from tests.support.waiting import until

STEERING = "[red]\x1b[2J"


@pytest.fixture
def three(client):
    client.put_schedules(
        {
            "a": {"cron": "@yearly", "timezone": "Asia/Tokyo", "labels": {"team": "x", "tier": "1"}},
            "b": {"labels": {"team": "x"}, "overlap": "buffer_all"},
            "c": {"labels": {"team": "y"}},
        }
    )


def as_json(*arguments):
    return json.loads(dueline(*arguments, "--json").stdout)


def listed(*options):
    return [each["schedule"] for each in as_json("list", *options)]


def test_list(client, namespace, three):
    client.pause("a")
    assert rows_of(dueline("list", "-l", "team=x").stdout) == [
        ["Schedule", "State", "When", "Next", "Queue", "Labels"],
        ["a", "paused", "cron @yearly (Asia/Tokyo)", "-", "default", "team=x tier=1"],
        ["b", "idle", "when triggered", "-", "default", "team=x"],
    ]
    assert listed("-l", "team=x", "-l", "tier=1") == listed("--state", "paused") == ["a"]
    assert listed("--limit", "2") == ["a", "b"]
    assert ["more" in dueline("list", "--limit", limit).stderr for limit in "23"] == [True, False]
    assert f"{namespace}/c" in dueline("list", "-n", "*", "-l", "team=y").stdout
    assert dueline("list", "-l", "team=z").stdout == "No schedules.\n"


def test_describe_shows_what_is_open_and_keeps_text_as_text(client, three):
    client.put_schedule("b", {"overlap": "buffer_all", "labels": {"x": STEERING}, "description": "\x9b2J"})
    client.pause("b", note=STEERING)
    first, second = client.trigger("b"), client.trigger("b")
    until(lambda: client.describe("b").running[0].state == "queued")
    shown = dueline("describe", "b").stdout
    assert ["State", "paused: [red]\\x1b[2J"] in rows_of(shown)
    assert [row[:2] for row in rows_of(shown)[-2:]] == [[first, "queued"], [second, "deferred"]]
    assert not {"\x1b", "\x9b"} & set(shown + dueline("list").stdout)
    assert as_json("describe", "b")["note"] == STEERING


def test_trigger_runs_and_cancel(client, three):
    holder = dueline("trigger", "b").stdout.strip()
    with PlainClient(os.environ["DUELINE_BROKER"]) as worker:
        assert worker.claim({"run_id": holder, "try_number": 1}, "mine")
    waiting = as_json("trigger", "b")["run_id"]
    skipped = as_json("trigger", "b", "--overlap", "skip")["run_id"]
    assert dueline("cancel", waiting).exit_code == 0
    until(lambda: list(client.iter_runs(state="skipped")))

    def ids(*options):
        return [each["run_id"] for each in as_json("runs", *options)]

    assert ids("b") == ids("-l", "team=x") == ids("--since", "1h") == [skipped, waiting, holder]
    assert ids("--state", "cancelled") == [waiting]
    assert ids("c") == ids("--until", "1h") == ids("-l", "team=y") == []
    assert rows_of(dueline("runs", "--limit", "1").stdout)[1:] == [
        [skipped, "skipped: overlap", "-", "-", "asked for by user:guest; cause: an earlier run"]
    ]


def test_bulk_pause_and_resume_leave_other_schedules_and_earlier_notes(client, three):
    client.pause("a", note="broken")
    assert dueline("pause", "-l", "team=x", "--note", "upgrade").stdout == "Paused b\n"
    assert [each.note for each in client.iter_schedules()] == ["broken", "upgrade", None]
    assert "already" in dueline("pause", "-l", "team=x").stdout
    assert [each["schedule"] for each in as_json("resume", "-l", "team=x")] == ["a", "b"]
    assert listed("--state", "paused") == []


def test_a_label_reaches_into_every_namespace_on_request(client, namespace):
    for each in (namespace, f"{namespace}-2"):
        client.put_schedule("a", {"labels": {"owner": namespace}}, namespace=each)
    result = dueline("pause", "-n", "*", "-l", f"owner={namespace}")
    assert sorted(result.stdout.splitlines()) == [f"Paused {namespace}-2/a", f"Paused {namespace}/a"]


def test_resume_can_catch_up(client):
    client.put_schedule("a", {"every": "1s", "paused": True})
    first = client.describe("a").next_times[0]
    until(lambda: client.describe("a").next_times[0] > first)
    assert dueline("resume", "a", "--catch-up").exit_code == 0
    until(lambda: first in [each.nominal_time for each in client.iter_runs()])
    client.delete_schedule("a")


def test_one_unknown_name_does_not_stop_the_others(client, three):
    result = dueline("pause", "a", "nope", "c")
    assert (result.exit_code, result.stdout) == (2, "Paused a\nPaused c\n")
    assert result.stderr.startswith("nope: ")


def test_delete_asks_only_for_schedules_that_were_not_named(client, three):
    assert dueline("delete", "c").stdout == "Deleted c\n"
    assert (dueline("delete", "-l", "team=x").exit_code, listed()) == (2, ["a", "b"])
    assert (dueline("delete", "-l", "team=x", "--yes").exit_code, listed()) == (0, [])


def test_delete_warns_of_the_dependants_that_it_leaves(client):
    client.put_schedule("extract", {"cron": "0 1 1 1 *"})
    for name in ("report", "export"):
        client.put_schedule(name, {"cron": "0 2 1 1 *", "after": ["extract"]})
    result = dueline("delete", "extract", "export")
    assert result.stderr == "warning: report runs after extract, so it will wait and miss its times\n"
    assert (result.exit_code, listed()) == (0, ["report"])


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["describe", "nope"], '"nope"'),
        (["runs", "nope"], '"nope"'),
        (["runs", "--state", "faild"], '"failed"'),
        (["runs", "--since", "whenever"], "--since"),
        (["pause"], "--label"),
        (["pause", "a", "-l", "team=x"], "--label"),
        (["resume", "-l", "team=z"], "no schedule matches"),
        (["trigger", "a", "--input", "{"], "--input"),
        (["trigger", "a", "--input", "NaN"], "--input"),
        (["trigger", "a", "--overlap", "alow_all"], '"allow_all"'),
        (["cancel", "nope"], "run_id"),
    ],
)
def test_bad_input_is_named_and_exits_with_2(three, arguments, named):
    result = dueline(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert named in result.stderr


def test_no_answer_exits_with_1():
    with dead_broker(hangs=False) as url:
        result = dueline("pause", "a", "--broker", url, "--timeout", "0.2")
    assert (result.exit_code, result.stdout, "no answer" in result.stderr) == (1, "", True)


def test_a_variable_stands_for_its_flag(three, monkeypatch):
    monkeypatch.setenv("DUELINE_LABEL", "team=y")
    monkeypatch.setenv("DUELINE_STATE", "the-state-folder-of-dev")
    assert listed() == ["c"]


def completions(line):
    """As bash asks for them."""
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    asked = {"_DUELINE_COMPLETE": "complete_bash", **words}
    script = Path(sys.executable).with_name("dueline")
    done = subprocess.run([script], env=os.environ | asked, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_the_shell_completes_names_that_are_safe_to_paste(client):
    client.put_schedules({name: {} for name in ("a", "night", "nightly", "night$(date)", "z")})
    # It offers nothing when the node is slow to answer.
    assert until(lambda: completions("dueline describe night")) == ["night", "nightly"]
    assert until(lambda: completions("dueline pause a ")) == ["a", "night", "nightly", "z"]


def test_completion_fails_quietly():
    with dead_broker(hangs=False) as url:
        assert completions(f"dueline describe --broker {url} n") == []


def test_the_shell_gets_a_script_that_completes_commands_and_flags():
    script = Path(sys.executable).with_name("dueline")
    line = f'eval "$({script} --show-completion)"; complete -p dueline'
    assert "_dueline_completion" in subprocess.check_output(["bash", "-c", line], text=True)
    assert completions("dueline apply --pr") == ["--prune"]
