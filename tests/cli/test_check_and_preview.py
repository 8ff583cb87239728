import json
import re
import time
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from dueline.broker.transport import BrokerError
from dueline.cli.failures import reported_failures
from dueline.cli.subcommands import check, preview
from dueline.messages.errors import Refusal
from tests.rules.times.helpers import instant

FILE = """
[schedules.nightly]
cron = "0 2 * * *"
timezone = "America/New_York"
jitter = "10m"

[schedules."[bold]:smile:[/]"]
"""


@pytest.fixture
def dueline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(preview.preview)
    app.command()(check.check)

    def run(command, *options, content=FILE, env=None):
        Path("s.toml").write_text(content, encoding="utf-8")
        return CliRunner().invoke(app, [command, "s.toml", *options], env=env, catch_exceptions=False)

    return run


def test_check_warns_when_a_holiday_calendar_runs_out(dueline, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: instant("2099-06-01T00:00:00Z"))
    content = "".join(
        f'[schedules.{name}]\nevery = "1d"\n{keys}\n'
        for name, keys in {
            "tokyo": 'holidays = "JP"',
            "ending": 'holidays = "JP"\nend = 2099-12-31',
            "berlin": 'holidays = "DE"',
        }.items()
    )
    [warning] = json.loads(dueline("check", "--json", content=content).stdout)["warnings"]
    assert "tokyo: holidays: those of JP are known only until 2099" in warning


def test_preview_lists_nominal_times_strictly_after(dueline):
    result = dueline("preview", "--after", "2026-03-07T07:00:00Z", "--count", "2", "--json")
    assert json.loads(result.stdout) == {
        "nightly": ["2026-03-08T07:00:00Z", "2026-03-09T06:00:00Z"],
        "[bold]:smile:[/]": [],
    }


def test_flags_have_variables_and_a_bare_time_is_in_the_schedules_zone(dueline):
    result = dueline(
        "preview", env={"DUELINE_AFTER": "2026-01-01 03:00", "DUELINE_COUNT": "1", "DUELINE_JSON": "1"}
    )
    assert json.loads(result.stdout)["nightly"] == ["2026-01-02T07:00:00Z"]


def test_preview_starts_from_now(dueline):
    before = time.time()
    times = json.loads(dueline("preview", "--json").stdout)["nightly"]
    assert len(times) == 5
    assert before < instant(times[0]) < before + 26 * 3_600


def test_the_table_shows_local_time_and_leaves_names_alone(dueline):
    result = dueline("preview", "--after", "2026-03-08", "--count", "1")
    assert [re.split(r"  +", line.strip()) for line in result.stdout.splitlines()[1:]] == [
        ["nightly", "Sun 2026-03-08 03:00:00 EDT", "2026-03-08T07:00:00Z"],
        ["[bold]:smile:[/]", "no due times"],
    ]


@pytest.mark.parametrize("option", [("--after", "soon"), ("--count", "-1")])
def test_a_bad_option_is_bad_input(dueline, option):
    result = dueline("preview", *option)
    assert (result.exit_code, result.stdout) == (2, "")
    assert option[0].removeprefix("--") in result.stderr


@pytest.mark.parametrize("command", ["preview", "check"])
def test_a_bad_file_is_bad_input(dueline, command):
    result = dueline(
        command, content='[schedules.a]\ncron = "0 0 31 2 *"\n[schedules.b]\ncatchup = "[/lates]"'
    )
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.splitlines() == [
        's.toml: a: cron: "0 0 31 2 *" matches no date, so it would never fire',
        's.toml: b: catchup: "[/lates]" is unknown; did you mean "latest"?',
    ]


def test_check_passes_a_good_file(dueline):
    result = dueline("check")
    assert (result.exit_code, result.stdout, result.stderr) == (
        0,
        "s.toml: ok, 2 schedules and 0 tasks\n",
        "",
    )


def test_check_warns_of_likely_slips(dueline):
    result = dueline("check", "--json", content='[schedules.a]\nat = 2001-01-01\n[tasks.b]\ncommand = "true"')
    assert result.exit_code == 0
    assert json.loads(result.stdout) == {
        "ok": True,
        "namespace": "default",
        "schedules": ["a"],
        "tasks": ["b"],
        "warnings": [
            "s.toml: a: has no due times left",
            's.toml: a: task: "a" is not in this file, so another worker must have it',
        ],
    }


def test_check_gives_problems_as_json(dueline):
    result = dueline("check", "--json", content="[schedules.a]\npaused = 3")
    assert result.exit_code == 2
    assert json.loads(result.stdout) == {
        "ok": False,
        "problems": ["s.toml: a: paused: expected true or false, got 3"],
    }


@pytest.mark.parametrize(
    ("error", "status"), [(Refusal("no"), 2), (Refusal("no", code="unavailable"), 1), (BrokerError("no"), 1)]
)
def test_exit_status(error, status, capsys):
    with pytest.raises(typer.Exit) as stopped, reported_failures():
        raise error
    assert stopped.value.exit_code == status
    assert capsys.readouterr() == ("", "no\n")
