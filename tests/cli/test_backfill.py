"""`backfill`, and what else needs a worker."""

import json
from pathlib import Path

import pytest

from tests.cli.helpers import finish, rows_of, started
from tests.cli.terminal import at_a_terminal
from tests.support.command_line import dueline
from tests.support.waiting import until

# It fails for the 2nd of a month, until a file says that it is mended.
JOB = 'echo "$DUELINE_RUN_INPUT" >>inputs; case $DUELINE_RUN_NOMINAL_TIME in *-02T*) test -e mended;; esac'
THREE_DAYS = ("backfill", "daily", "--from", "2020-01-01", "--to", "2020-01-03")


@pytest.fixture
def daily(client, namespace):
    client.put_schedule(
        "daily", {"cron": "0 23 * * *", "timezone": "Asia/Tokyo", "paused": True, "queue": namespace}
    )


@pytest.fixture
def worker(daily, namespace):
    Path("tasks.json").write_text(json.dumps({"tasks": {"daily": {"command": JOB, "queue": namespace}}}))
    with started("worker", "tasks.json") as process:
        yield process


def test_a_dry_run_counts_whole_days_of_the_schedules_zone(client, daily):
    assert json.loads(dueline(*THREE_DAYS, "--dry-run", "--json").stdout) == {
        "count": 3,
        "times": ["2020-01-01T14:00:00Z", "2020-01-02T14:00:00Z", "2020-01-03T14:00:00Z"],
    }
    month = dueline("backfill", "daily", "--from", "2020-02", "--to", "2020-02", "--dry-run", "--limit", "1")
    assert rows_of(month.stdout)[1:] == [
        ["Sat 2020-02-01 23:00:00 JST", "2020-02-01T14:00:00Z"],
        ["29 runs would start; the first 1 are listed."],
    ]
    ahead = dueline("backfill", "daily", "--from", "2090-01-01", "--to", "2090-01-02", "--dry-run")
    assert "leaves out 2 due times of the future" in ahead.stderr
    assert ahead.stdout == "0 runs would start.\n"
    assert list(client.iter_runs()) == []


def test_times_that_have_not_come_are_left_out_and_not_waited_for(client, namespace):
    times = {"at": ["2020-01-01", "2090-01-01"], "paused": True, "protocol": "send", "queue": namespace}
    client.put_schedule("twice", times)
    result = dueline("backfill", "twice", "--from", "2020-01", "--to", "2099-01", "--wait", "--json")
    assert json.loads(result.stdout).items() >= {"ok": True, "runs": {"sent": 1}, "left_out": 1}.items()

    refused = dueline("backfill", "twice", "--from", "2080-01", "--to", "2099-01")
    assert (refused.exit_code, "that has come" in refused.stderr) == (2, True)


def test_waiting_fails_with_a_run_and_only_that_one_is_repeated(client, worker):
    result = dueline(*THREE_DAYS, "--wait")
    assert (result.exit_code, result.stdout.splitlines()[1], result.stderr) == (
        1,
        "2 succeeded, 1 failed.",
        "",
    )

    again = (*THREE_DAYS, "--only", "unsuccessful", "--json")
    assert json.loads(dueline(*again, "--dry-run").stdout) == {"count": 1, "times": ["2020-01-02T14:00:00Z"]}
    Path("mended").touch()
    status, output, screen = at_a_terminal(*again, "--wait")
    assert (status, json.loads(output)["runs"]) == (0, {"succeeded": 1})
    assert "Backfilling" in screen
    assert len(list(client.iter_runs())) == 4


def test_a_cancelled_backfill_is_no_success_and_accounts_for_every_time(client, daily):
    client.trigger("daily")  # with no worker it holds the slot, so the whole backfill waits
    with started("backfill", "daily", "--from", "2020-01-01", "--to", "2020-12-31", "--wait") as process:
        backfill_id = process.stdout.readline().strip()
        waiting = len(until(lambda: client.describe("daily").buffer))
        assert backfill_id in dueline("describe", "daily").stdout
        assert dueline("cancel", backfill_id).exit_code == 0
        assert finish(process)[:2] == (1, f"{366 - waiting} never started, {waiting} cancelled.\n")


def test_a_backfill_can_bring_its_own_policy(client, daily):
    backfill_id = json.loads(dueline(*THREE_DAYS, "--overlap", "allow_all", "--json").stdout)["backfill_id"]
    until(lambda: [run.backfill_id for run in client.iter_runs(state="queued")] == [backfill_id] * 3)


def test_a_triggers_input_reaches_the_job(client, worker):
    assert dueline("trigger", "daily", "--input", '{"region": "eu"}').exit_code == 0
    until(lambda: list(client.iter_runs(state=["succeeded", "failed"])))
    assert json.loads(Path("inputs").read_text()) == {"region": "eu"}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--to", "2019-01-01"], "--to: is before --from"),
        (["--from", "soon"], "--from: "),
        (["--to", "2020-01-01 08:00"], "no due time"),
        (["--only", "unsuccesful"], '"unsuccessful"'),
    ],
)
def test_bad_input(client, daily, options, named):
    result = dueline(*THREE_DAYS, *options)
    assert (result.exit_code, named in result.stderr, list(client.iter_runs())) == (2, True, [])
