"""`after` in schedule files, and on the command line."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.support.command_line import dueline
from tests.support.world_command_line import run_command

FILE = """
[schedules.rollup]
cron = "0 1 * * *"
timezone = "Europe/Berlin"
after = ["ingest"]

[schedules.ingest]
cron = "0 * * * *"
overlap = "buffer_all"
"""


def write(text):
    Path("jobs.toml").write_text(text)
    return "jobs.toml"


def apply(world, text):
    return run_command(world, f"dueline apply {write(text)}")


@pytest.mark.parametrize(
    ("added", "problem"),
    [
        ('after = "rollup"', "ingest: after: makes a cycle: ingest after rollup after ingest"),
        ('protocol = "send"', 'rollup: after: "ingest" has protocol = "send"'),
    ],
)
def test_a_bad_graph_is_named_and_changes_nothing(world, added, problem):
    for result in (dueline("check", write(FILE + added)), apply(world, FILE + added)):
        assert result.exit_code != 0 and problem in result.stderr
    assert world.listing("list_schedules") == []


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("", "", None),
        (
            '"0 * * * *"\noverlap = "buffer_all"',
            '"0 0 * * *"\ntimezone = "Europe/Berlin"',
            'has overlap = "skip"',
        ),
        ('"buffer_all"', '"buffer_all"\ncatchup_window = "10m"', "has a catchup_window of only 10 min"),
        ('overlap = "buffer_all"', "", 'has overlap = "skip"'),
        ('"buffer_all"', '"buffer_all"\ncatchup = "latest"', 'has catchup = "latest"'),
        ('"0 * * * *"', '"30 1 * * *"\ntimezone = "Europe/Berlin"', 'offset = "30m"'),
        ('cron = "0 * * * *"', "", "has no due times"),
        ('["ingest"]', '["ingets"]', '"ingets" is not in this file'),
        ('["ingest"]', '["finance/fx"]', 'write { schedule = "fx", namespace = "finance" }'),
    ],
)
def test_check_warns_of_an_upstream_that_may_not_do_what_was_meant(old, new, warning):
    warnings = json.loads(dueline("check", write(FILE.replace(old, new)), "--json").stdout)["warnings"]
    assert [warning in each for each in warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("up", "down", "is_warned"),
    [
        ('overlap = "skip"', "", True),
        ('overlap = "skip"', 'on_upstream_timeout = "run"', False),
        ('overlap = "buffer_all"\ncatchup = "latest"', "", True),
        ('overlap = "buffer_all"\ncatchup = "latest"', 'catchup = "latest"', False),
        ('overlap = "buffer_all"\ncatchup = "latest"', 'catchup = "latest"\ntimezone = "America/Lima"', True),
    ],
)
def test_check_warns_of_holes_also_where_a_run_needs_only_the_latest_of_a_daily_upstream(up, down, is_warned):
    daily, after = 'cron = "0 2 * * *"', 'after = [{ schedule = "up", match = "latest" }]'
    text = f"[schedules.up]\n{daily}\n{up}\n[schedules.down]\n{daily}\n{after}\n{down}\n"
    warnings = json.loads(dueline("check", write(text), "--json").stdout)["warnings"]
    assert ["can drop a due time" in each for each in warnings] == [True] * is_warned


def test_preview_gives_each_time_s_matches_across_a_clock_change():
    arguments = "preview", write(FILE), "--after", "2030-03-30T12:00", "--count", "2"
    times = json.loads(dueline(*arguments, "--json", "--deadlines").stdout)["rollup"]
    assert [(each["upstreams"][0]["count"], each["upstreams"][0]["last"]) for each in times] == [
        (24, "2030-03-31T00:00:00Z"),
        (23, "2030-03-31T23:00:00Z"),
    ]
    shown = dueline(*arguments).stdout
    assert "after ingest: 23 due times" in shown and "2030-03-31 03:00 to 2030-04-01 01:00" in shown


def test_a_file_may_turn_a_dependency_round_in_either_order_and_is_exported_as_written(world):
    forwards = '[schedules.a]\nevery = 60\n[schedules.b]\nevery = 60\nafter = "a"\n'
    backwards = '[schedules.a]\nevery = 60\nafter = [{ schedule = "b" }]\n[schedules.b]\nevery = 60\n'
    only_sent = '[schedules.b]\nevery = 60\nprotocol = "send"\n[schedules.a]\nevery = 60\n'
    for text in (forwards, backwards, forwards, backwards, only_sent):
        assert apply(world, text).exit_code == 0
        exported = tomllib.loads(run_command(world, "dueline export").stdout)
        assert exported["schedules"] == tomllib.loads(text)["schedules"]


def test_describe_and_runs_name_both_sides_and_a_backfill_may_ignore_them(world):
    text = '[schedules.up]\nevery = 60\n[schedules.down]\nevery = 60\nafter = ["up", "typo"]\n'
    assert 'there is no schedule "typo"' in apply(world, text).stderr
    world.advance_to(61)
    assert "up, typo (does not exist)" in run_command(world, "dueline describe down").stdout
    assert [each.schedule for each in world.describe("up").dependants] == ["down"]
    assert "waits for upstream up" in run_command(world, "dueline runs down").stdout
    span = "--from 2020-01-01T00:00Z --to 2020-01-01T00:00Z"
    run_command(world, f"dueline backfill down {span} --ignore-upstream")
    assert len(world.starts("down")) == 1
