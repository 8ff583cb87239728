"""The command itself, which reads the real clock."""

import json
import time

import psycopg
import pytest

from tests.support.command_line import dueline
from tests.support.world import World
from tests.support.world_clock import HOUR, ORIGIN


def test_it_reports_the_gap_that_it_recorded(tmp_path):
    an_hour_ago = int(time.time()) // 100 * 100 - HOUR
    with World(tmp_path, start=an_hour_ago - ORIGIN) as world:
        world.put(every=100)
    command = ("recover", "--store", f"sqlite:///{tmp_path}/world.db", "--from")

    assert "3 due times of the gap are recorded" in dueline(*command, an_hour_ago + 300).stdout
    assert json.loads(dueline(*command, an_hour_ago + 500, "--json").stdout)["due_times_in_gap"] == 2


def test_cursors_only_brings_back_what_is_ahead_and_needs_no_time(tmp_path):
    an_hour_ago = int(time.time()) // 100 * 100 - HOUR
    with World(tmp_path, start=an_hour_ago - ORIGIN) as world:
        world.put("behind", every=100, paused=True)
        world.step_clock(3 * HOUR)
        world.put("ahead", every=100)
    command = ("recover", "--store", f"sqlite:///{tmp_path}/world.db", "--cursors-only")

    summary = json.loads(dueline(*command, "--json").stdout)
    assert (summary["schedules"], summary["cursors_reset"]) == (1, 1)
    assert "No cursor is in the future" in dueline(*command).stdout


def test_a_database_that_holds_no_store_is_refused_and_left_empty(postgres_url):
    result = dueline("recover", "--store", postgres_url, "--from", "now")
    assert (result.exit_code, "holds no store" in result.stderr) == (2, True)
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT relname FROM pg_stat_user_tables").fetchall() == []


@pytest.mark.parametrize("flags", [(), ("--from", "now", "--cursors-only")])
def test_it_needs_exactly_one_mode(tmp_path, flags):
    result = dueline("recover", "--store", f"sqlite:///{tmp_path}/typo.db", *flags)
    assert (result.exit_code, "exactly one of --from" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("from_time", "complaint"),
    [("2020-01-31T08:00:00", "with its offset"), ("yesterday", "with its offset"), ("now", "no file")],
)
def test_bad_input_is_named_and_creates_no_store(tmp_path, from_time, complaint):
    result = dueline("recover", "--store", f"sqlite:///{tmp_path}/typo.db", "--from", from_time)
    assert (result.exit_code, complaint in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
