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


@pytest.mark.parametrize("example", [0, 1])
def test_the_manual_shows_what_it_prints(simulate, example):
    options, shown = re.findall(r"\$ dueline simulate schedules.toml (.*?)\n(.*?)```", PAGE, re.DOTALL)[
        example
    ]
    printed = simulate(options, re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[example]).stdout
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
    monkeypatch.setattr("dueline.runners.simulation._STARTS_WORTH_SPREADING", 0)
    assert simulate(options).stdout == alone
    assert len({str(each) for each in json.loads(alone)["hourly"]["policies"].values()}) == 3


STEPS = """
[schedules.nightly]
cron = "0 2 * * *"
steps.a = {}
steps.b = { heartbeat_timeout = "10s" }
steps.c = { after = ["a", "b"] }
steps.d = { after = ["c"], when = "failed" }
"""


def outcomes(simulate, options, content):
    printed = simulate(f"--start 2030-01-01 --for 3d --overlap skip --json {options}", content).stdout
    return {name: each["policies"]["skip"] for name, each in json.loads(printed).items()}


def test_a_run_takes_as_long_as_its_longest_path_and_the_most_exact_name_wins(simulate, monkeypatch):
    monkeypatch.setenv("DUELINE_DURATION", "nightly.b=1h 30m, b=9h, c=5m, nightly=1m, 7h")
    nightly = outcomes(simulate, "", STEPS)["nightly"]
    assert (nightly["ran"], nightly["most_at_once"]) == ({"succeeded": 3}, 2)
    assert (nightly["longest_end_seconds"], nightly["steps"]["d"]) == (95 * 60, {"not_needed": 3})


UPSTREAMS = """
[schedules]
hourly = { cron = "0 * * * *" }
daily = { cron = "0 6 * * *", after = ["hourly", "elsewhere"], upstream_timeout = "2h" }
report = { cron = "0 0,12 * * *", after = ["daily"], upstream_timeout = "1h" }
"""


def test_a_dependant_waits_for_its_upstreams_and_the_time_before_the_span_has_succeeded(simulate):
    found = outcomes(simulate, "--duration 5m --duration hourly=40m", UPSTREAMS)
    assert (found["daily"]["ran"], found["daily"]["longest_end_seconds"]) == ({"succeeded": 3}, 45 * 60)
    assert (found["report"]["ran"], found["report"]["longest_wait_seconds"]) == ({"succeeded": 6}, 0)
    assert 'The upstream "elsewhere" is not simulated' in simulate(A_DAY, UPSTREAMS).stdout


@pytest.mark.parametrize("trouble", ["--failure-rate hourly=100%", "--duration hourly=90m"])
def test_a_gap_upstream_is_missed_all_the_way_down(simulate, trouble):
    found = outcomes(simulate, f"--duration 5m {trouble} --schedule report", UPSTREAMS)["report"]
    assert (found["ran"], found["missed"]) == ({"succeeded": 1}, {"upstream_timeout": 5})


def test_one_step_fails(simulate):
    nightly = outcomes(simulate, "--duration 1m --failure-rate a=100%", STEPS)["nightly"]
    assert nightly["ran"] == {"failed": 3}
    assert [list(each) for each in nightly["steps"].values()] == [
        ["failed"],
        ["succeeded"],
        ["upstream_failed"],
        ["succeeded"],
    ]


def test_a_step_without_a_duration_is_named(simulate):
    assert '--duration: "nightly.b" has none' in simulate("--duration a=1m", STEPS).stderr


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
        ("--duration hourli=1m", '--duration: "hourli" is unknown; did you mean "hourly"?'),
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
