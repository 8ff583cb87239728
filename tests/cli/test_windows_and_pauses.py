"""`dueline window`, and what `pause` and `resume` show and ask."""

import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from dueline.cli.future_times import future_time
from tests.cli.terminal import at_a_terminal
from tests.support.command_line import dueline
from tests.support.world_command_line import run_command

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("06:00", "2030-03-31T06:00+02:00"),
        ("11pm", "2030-03-30T23:00+01:00"),
        ("2h", "2030-03-30T14:00+01:00"),
        ("in 1h 30m", "2030-03-30T13:30+01:00"),
        ("7200s", "2030-03-30T14:00+01:00"),
        ("1 Apr 2030", "2030-04-01T00:00+02:00"),
        ("1 Apr 2030 8am", "2030-04-01T08:00+02:00"),
        ("2030-04-01T08:00Z", "2030-04-01T08:00Z"),
    ],
)
def test_times_to_come(written, expected):
    now = datetime(2030, 3, 30, 12, tzinfo=BERLIN).timestamp()
    assert future_time(written, "--until", now, BERLIN) == datetime.fromisoformat(expected).timestamp()


def test_a_window_from_its_put_to_its_delete(client, caplog):
    client.put_schedule("job", {"every": "1s", "labels": {"db": "main"}, "protocol": "send"})
    put = dueline("window", "put", "upgrade", "-l", "db=main", "--duration", "1h", "--waive-deadlines")
    answered = time.time()
    assert (put.stdout.startswith("upgrade is in force until "), put.stderr) == (True, "")
    assert "defer, waives deadlines" in dueline("window", "list", "job").stdout
    assert "upgrade" in dueline("describe", "job").stdout
    client.trigger("job")
    assert 'during a maintenance window ("upgrade")' in caplog.text
    sent = [run for run in client.iter_runs() if run.sent_time and not run.manual]
    assert [run for run in sent if run.sent_time.timestamp() > answered] == []
    assert dueline("window", "delete", "upgrade").stdout == "Deleted upgrade\n"
    assert dueline("window", "list").stdout == "No windows.\n"
    client.delete_schedule("job")


def test_a_window_with_a_mistyped_label_is_warned_of(world):
    world.put(labels={"db": "main"})
    assert "covers no schedule" in run_command(world, "dueline window put w -l db=mian --duration 1h").stderr


@pytest.fixture
def team(world):
    for name in "abc":
        world.put(name, every=60, labels={"team": "x"})
    world.command("pause", "a", note="do not resume")


@pytest.mark.usefixtures("team")
def test_a_dry_run_says_what_would_change_and_changes_nothing(world):
    assert run_command(world, "dueline pause -l team=x --dry-run").stdout == "Would pause b\nWould pause c\n"
    resumed = run_command(world, "dueline resume a b missing --dry-run")
    assert resumed.stdout == 'Would resume a, which is paused, with the note "do not resume"\n'
    assert (resumed.exit_code != 0, "missing: " in resumed.stderr) == (True, True)
    [planned] = json.loads(run_command(world, "dueline resume -l team=x --dry-run --json").stdout)
    assert (planned["schedule"], planned["note"], planned["dry_run"]) == ("a", "do not resume", True)
    assert [each.paused for each in world.listing("list_schedules")] == [True, False, False]


@pytest.mark.usefixtures("team")
def test_a_second_pause_says_so_and_a_bulk_resume_prints_every_note(world):
    assert '"do not resume"' in run_command(world, "dueline pause a b --note upgrade").stderr
    assert "do not resume" in run_command(world, "dueline describe a").stdout
    resumed = run_command(world, "dueline resume -l team=x")
    assert resumed.stdout == "Resumed a\nResumed b\n"
    assert resumed.stderr.splitlines() == [
        'a is paused, with the note "do not resume" and then "upgrade"',
        'b is paused, with the note "upgrade"',
    ]


@pytest.mark.usefixtures("team")
@pytest.mark.parametrize("chosen", ["-l team=x", "a b c"])
def test_a_resume_can_end_only_the_pauses_with_one_s_own_note(world, chosen):
    run_command(world, f"dueline pause {chosen} --note upgrade")
    mistyped = run_command(world, f"dueline resume {chosen} --paused-with upgarde")
    assert (mistyped.exit_code, 'no pause has only the note "upgarde"' in mistyped.stderr) == (2, True)
    assert "missing: " in run_command(world, "dueline resume b missing --paused-with upgrade").stderr
    resumed = run_command(world, f"dueline resume {chosen} --paused-with upgrade")
    assert resumed.stdout == "Resumed b\nResumed c\n"
    assert 'a stays paused, with the note "do not resume"' in resumed.stderr
    assert [each.paused for each in world.listing("list_schedules")] == [True, False, False]


@pytest.mark.usefixtures("team")
def test_a_bulk_pause_with_an_end_leaves_a_colleague_s_pause_alone(world):
    paused = run_command(world, "dueline pause -l team=x --until 2099-01-01T00:00Z")
    assert [line.split(" until ")[0] for line in paused.stdout.splitlines()] == ["Paused b", "Paused c"]
    assert [bool(each.paused_until) for each in world.listing("list_schedules")] == [False, True, True]
    assert "paused until 209" in run_command(world, "dueline describe b").stdout


def test_at_a_terminal_a_bulk_resume_asks_before_it_ends_pauses_whose_notes_differ(client):
    for name, note in (("a", "do not resume"), ("b", "upgrade")):
        client.put_schedule(name, {"labels": {"team": "x"}})
        client.pause(name, note=note)
    status, _, shown = at_a_terminal("resume", "-l", "team=x", typed="\n")
    assert (status, "do not resume" in shown, "Resume 2 schedules? [y/N]" in shown) == (1, True, True)
    assert [each.paused for each in client.iter_schedules()] == [True, True]
