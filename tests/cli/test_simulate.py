import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.command_line import dueline

PAGE = (Path(__file__).parents[2] / "docs" / "simulate.md").read_text(encoding="utf-8")
FILE = """
[schedules.hourly]
cron = "0 * * * *"
timezone = "Europe/Berlin"
catchup_window = "10m"
paused = true

[schedules."[bold]watched"]
every = "1h"
protocol = "watch"
"""
A_DAY = "--start 2030-03-31 --for 1d --duration 1m"


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(options, content=FILE):
        Path("schedules.toml").write_text(content, encoding="utf-8")
        return dueline("simulate", "schedules.toml", *shlex.split(options))

    return run


def test_the_manual_shows_what_it_prints(simulate):
    options, shown = re.search(
        r"\$ dueline simulate schedules.toml (.*?)\n(.*?)```", PAGE, re.DOTALL
    ).groups()
    printed = simulate(options, re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]).stdout
    assert [line.rstrip() for line in printed.splitlines()] == shown.splitlines()


@pytest.mark.parametrize("outage", ["2h30m", "150m@12h", "2.5h@+43200", "'150m@2030-03-31 13:00'"])
def test_json_and_the_ways_to_place_an_outage(simulate, outage):
    printed = simulate(f"{A_DAY} --outage {outage} --overlap BufferOne,skip --schedule hourly --json").stdout
    (name, hourly), *others = json.loads(printed).items()
    assert (name, others, hourly["start"]) == ("hourly", [], "2030-03-30T23:00:00Z")
    assert {policy: (each["ran"], each["missed"]) for policy, each in hourly["policies"].items()} == {
        policy: ({"succeeded": 21}, {"not_buffered": 3}) for policy in ("buffer_one", "skip")
    }


def test_work_that_is_spread_over_processes_gives_the_same_result(simulate, monkeypatch):
    options = "--start 2030-01-01 --for 3d --duration 45m..90m --overlap skip,buffer_all,allow_all --json"
    alone = simulate(options).stdout
    monkeypatch.setattr("dueline.runners.simulation._DUE_TIMES_WORTH_SPREADING", 0)
    assert simulate(options).stdout == alone
    assert len({str(each) for each in json.loads(alone)["hourly"]["policies"].values()}) == 3


def test_it_says_what_it_leaves_out(simulate):
    printed = simulate(A_DAY).stdout
    assert "It is simulated as if it were not paused." in printed
    assert "[bold]watched\nIt is not simulated" in printed


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--duration 90m..45m", '--duration: the range "90m..45m" runs backwards'),
        ("--duration 45..90m", "gives only one end a unit"),
        ("--duration -5m", "--duration: expected a duration or a range"),
        ("--failure-rate 5", "--failure-rate: expected a share from 0 to 1"),
        ("--failure-rate nan", "--failure-rate: expected a share from 0 to 1"),
        ("--for 0", "--for: expected at least 1 second"),
        ("--for 25000d", "over the limit of 500,000; simulate a shorter one"),
        ("--start soon", "--start: expected a date or time"),
        ("--outage 1h@2d", '--outage: "1h@2d" lies outside the span'),
        ("--overlap bufer_all", '--overlap: "bufer_all" is unknown; did you mean "buffer_all"?'),
        ("--schedule hourli", '--schedule: "hourli" is unknown; did you mean "hourly"?'),
    ],
)
def test_bad_flags(simulate, options, problem):
    result = simulate(f"{A_DAY} {options}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert problem in result.stderr
