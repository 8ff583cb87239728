"""`[pools]` and `[windows]` in schedule files."""

import json
from pathlib import Path

import pytest

from tests.rules.windows.helpers import put_window
from tests.support.command_line import dueline
from tests.support.world_command_line import run_command

FILE = """
[pools.warehouse]
slots = 2

[windows.backup]
cron = "0 2 * * *"
duration = "2h"

[schedules.job]
cron = "0 3 * * *"
pool = "warehouse"
"""


def write(text):
    Path("jobs.toml").write_text(text)
    return "jobs.toml"


def apply(world, text, flags=""):
    return run_command(world, f"dueline apply {write(text)} {flags}")


def test_check_names_the_key_of_every_bad_definition():
    checked = dueline(
        "check", write('[pools.p]\nslots = -1\n[windows.a]\nduration = "1h"\n[windows.b]\ncron = "@daily"')
    )
    assert checked.exit_code != 0
    for problem in ("pool p: slots: ", "window a: start: is missing", "window b: duration: is missing"):
        assert problem in checked.stderr


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("slots = 2", "slots = 2", None),
        ('pool = "warehouse"', 'pool = "other"', 'job: pool: "other" is not in this file'),
        ('"2h"', '"2h"\nlabels = { db = "x" }', "window backup: labels: no schedule"),
        ('cron = "0 2 * * *"', "start = 2001-01-01", "window backup: is over"),
        ('"2h"', '"2h"\nduring = "skip"', "due times is skipped by a window"),
        ('pool = "warehouse"', 'catchup_window = "10m"', "job: catchup_window: "),
        ('pool = "warehouse"', 'sla = { expected_end_time = "03:30" }', "set waive_deadlines = true"),
        ('pool = "warehouse"', 'sla = { expected_end_time = "05:00" }', None),
    ],
)
def test_check_warns(old, new, warning):
    checked = dueline("check", write(FILE.replace(old, new)))
    assert checked.stdout == "jobs.toml: ok, 1 schedule, 1 pool, 1 window and 0 tasks\n"
    assert warning in checked.stderr if warning else checked.stderr == ""


def test_preview_goes_by_the_file_s_windows():
    flags = (write(FILE), "--after", "2030-01-01", "--count", "1")
    assert "deferred by backup" in dueline("preview", *flags).stdout
    [time] = json.loads(dueline("preview", *flags, "--json", "--deadlines").stdout)["job"]
    assert time["window"] == {"window": "backup", "during": "defer", "until": "2030-01-01T04:00:00Z"}


def test_apply_creates_edits_and_exports_them(world):
    assert "3 to create" in apply(world, FILE, "--dry-run").stdout
    assert world.listing("list_windows") == []
    created = apply(world, FILE).stdout
    assert [line for line in created.splitlines() if line[0] == "+"] == [
        "+ pool warehouse",
        "+ window backup",
        "+ job",
    ]
    assert "3 unchanged" in apply(world, FILE.replace('"2h"', '"120m"')).stdout
    report = json.loads(apply(world, FILE.replace("2\n", "3\n").replace('"2h"', '"3h"'), "--json").stdout)
    assert [each["changes"][0]["key"] for each in report["pools"] + report["windows"]] == [
        "slots",
        "duration",
    ]
    put_window(world, "by-hand", duration=60)
    assert "4 unchanged" in apply(world, run_command(world, "dueline export").stdout, "--prune").stdout


def test_prune_needs_the_table_and_spares_a_window_that_is_in_force(world):
    apply(world, FILE)
    put_window(world, "by-hand", duration=60)
    assert "1 deleted" in apply(world, "[schedules]", "--prune --yes").stdout
    assert "1 pool and 1 window" in apply(world, "[pools]\n[windows]", "--prune").stderr
    pruned = apply(world, "[pools]\n[windows]", "--prune --yes")
    assert ("2 deleted" in pruned.stdout, "by-hand is in force" in pruned.stderr) == (True, True)
    assert [each.window for each in world.listing("list_windows")] == ["by-hand"]


def test_no_schedule_is_put_if_its_window_was_refused(world, monkeypatch):
    monkeypatch.setattr("dueline.rules.windows.commands.MAX_WINDOWS", 0)
    applied = apply(world, FILE)
    assert (applied.exit_code != 0, "job: was not put" in applied.stderr) == (True, True)
    assert world.listing("list_schedules") == []


def simulate(text, *flags):
    done = dueline("simulate", write(text), "--for=3d", "--start=2030-01-01", "--json", *flags)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def longest_waits(found):
    return {name: each["policies"]["skip"]["longest_wait_seconds"] for name, each in found.items()}


def test_simulate_shares_a_pool_s_slots_by_priority_once_the_window_is_over():
    others = (f'[schedules.{n}]\ncron = "0 3 * * *"\npool = "warehouse"\npriority = 1\n' for n in "ab")
    text = FILE + "".join(others)
    found = simulate(text, "--duration=10m")
    assert longest_waits(found) == {"job": 4200, "a": 3600, "b": 3600}
    assert [each["policies"]["skip"]["ran"] for each in found.values()] == [{"succeeded": 3}] * 3
    alone = simulate(text, "--duration=10m", "--schedule=job")
    assert (longest_waits(alone), len(alone["job"]["policies"])) == ({"job": 4200}, 6)


@pytest.mark.parametrize("protocol", ["dueline", "send"])
def test_simulate_spaces_starts_by_a_rate(protocol):
    jobs = (f'[schedules.{n}]\ncron = "@daily"\npool = "api"\nprotocol = "{protocol}"\n' for n in "abc")
    found = simulate('[pools.api]\nrate = "1/m"\n' + "".join(jobs), "--duration=1s")
    assert longest_waits(found) == pytest.approx({"a": 0, "b": 60, "c": 120}, abs=0.2)


def test_simulate_says_that_a_pool_outside_the_file_limits_nothing():
    [found] = simulate('[schedules.a]\ncron = "@daily"\npool = "api"', "--duration=1s").values()
    assert (found["policies"]["skip"]["ran"], "without limits" in found["notes"][0]) == (
        {"succeeded": 3},
        True,
    )


def test_simulate_lets_the_waiter_with_the_earliest_latest_start_go_first():
    ends = {"a": "", "b": 'sla = { expected_end_time = "+45m" }', "c": 'sla = { expected_end_time = "+50m" }'}
    jobs = (f'[schedules.{name}]\ncron = "@daily"\npool = "db"\n{sla}\n' for name, sla in ends.items())
    found = simulate("[pools.db]\nslots = 1\n" + "".join(jobs), "--duration=10m", "--duration=c=30m")
    assert longest_waits(found) == {"c": 0, "b": 1800, "a": 2400}
