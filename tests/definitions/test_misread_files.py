"""Files that mean something else than they seem to, that are another scheduler's, or that are too large."""

import json

import pytest

from dueline.definitions.documents import read_document
from dueline.definitions.file_limits import MAX_FILE_BYTES, MAX_TOML_LINE_CHARACTERS
from tests.definitions.importers.helpers import refusal_of
from tests.support.command_line import dueline


@pytest.fixture
def check(tmp_path):
    def check(text, name="s.toml"):
        (tmp_path / name).write_text(text)
        return dueline("check", tmp_path / name)

    return check


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ({"cron": "0 0 9 1-7 * MON"}, 'set dialect = "spring"'),
        ({"cron": "0 0 9 1-7 * MON 2099"}, "sets both day fields"),
        ({"cron": "0 0 9 1-7 * MON", "dialect": "spring"}, ""),
        ({"cron": "0 0 9 1-7 * MON", "dialect": "cron"}, ""),
        ({"cron": "0 9 1-7 * MON"}, ""),
        ({"every": "1d", "timezone": "Europe/London"}, "every: counts from 1970 in UTC"),
        ({"every": "1h", "timezone": "Asia/Kolkata"}, "every: counts from 1970 in UTC"),
        ({"cron": "@every 1w", "timezone": "Asia/Tokyo"}, "counts from 1970 in UTC"),
        ({"every": "15m", "timezone": "Europe/Berlin"}, ""),
        ({"every": "1d"}, ""),
        ({"cron": "@daily", "timezone": "est"}, '"America/New_York"'),
        ({"cron": "TZ=MST @daily"}, "has no summer time"),
        ({"cron": "@daily", "timezone": "Etc/GMT+5"}, "is UTC-5"),
        ({"sla": {"expected_end_time": "08:00"}}, "sla: the schedule has no due times"),
    ],
)
def test_warnings(check, table, warning):
    result = check(json.dumps({"schedules": {"a": table}}))
    assert (result.exit_code, bool(result.stderr), warning in result.stderr) == (0, bool(warning), True)


@pytest.mark.parametrize(
    ("key", "suggested"),
    [
        ("on_failure", None),
        ("start_timeout", None),
        ("concurrency", None),
        ("window", None),
        ("tags", None),
        ("stop", None),
        ("corn", "cron"),
        ("pause_on_falure", "pause_on_failure"),
        ("catchupWindow", "catchup_window"),
        ("timout", "timeout"),
    ],
)
def test_only_a_near_spelling_is_suggested(check, key, suggested):
    said = check(f"[schedules.a]\n{key} = 1").stderr
    assert (f'did you mean "{suggested}"' if suggested else "expected one of cron, ") in said


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('apiVersion: batch/v1\nkind: CronJob\nspec:\n  schedule: "0 3 * * *"', "is a Kubernetes CronJob"),
        ('{"apiVersion": "batch/v1", "kind": "CronJob"}', "is a Kubernetes CronJob"),
        ("[Unit]\nDescription=Backup\n[Timer]\nOnCalendar=daily", "is a systemd timer"),
        ("pipeline {\n triggers { cron('H 2 * * *') }\n}", "is a Jenkinsfile"),
        ("on:\n  schedule:\n    - cron: '0 3 * * *'", "GitHub Actions"),
        ("schedules:\n  nightly:\n    every: 1d", "is YAML"),
        ("MAILTO=ops\n0 3 * * * /opt/a.sh", "dueline import crontab"),
        ('[tasks.a]\ncommand = """\nkind: CronJob\n"""\noops', "is not valid TOML"),
    ],
)
def test_another_format_is_named(check, text, advice):
    result = check(text)
    assert (result.exit_code, advice in result.stderr) == (2, True)


def test_a_file_past_the_size_limit_is_not_read_whole(tmp_path):
    with (path := tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "is over the limit of 64 MiB" in dueline("check", path).stderr
    assert "is over the limit of 64 MiB" in refusal_of("crontab", "/dev/zero", "--timezone", "UTC")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("\n" + "a." * 30_000 + "a = 1", "line 2 is nested too deeply"),
        ("[" + '"a.b" . ' * 64 + "a]", "line 1 is nested too deeply"),
        ("x = { y = '.', " + "é." * 64 + "a = 1 }", "line 1 is nested too deeply"),
        ("x = ['''\n''', {" + "a." * 64 + "a = 1}]", "line 2 is nested too deeply"),
        ("x = " + "[{a=" * 33, "line 1 is nested too deeply"),
        ("x = " + "[\n" * 65, "line 1 is nested too deeply"),
        ('{"x": ' + "[" * 50_000, "is nested too deeply"),
        ("\n\n#" + "x" * MAX_TOML_LINE_CHARACTERS, "line 3 is over the limit of 2,097,152 characters"),
        ('é = "' + '\\"' * 100_000, "is not valid TOML"),
    ],
    ids=range(9),
)
def test_the_other_limits(check, text, problem):
    result = check(text)
    assert (result.exit_code, problem in result.stderr) == (2, True)


def test_dots_outside_keys_are_not_nesting(tmp_path):
    dotted = "a." * 100 + "a"
    (path := tmp_path / "s.toml").write_text(f'x = "{dotted}" # {dotted}\ny = [{"1.5, " * 100}]')
    assert read_document(path) == {"x": dotted, "y": [1.5] * 100}


@pytest.mark.parametrize("quotes", ['"""', "'''"])
def test_text_of_several_lines_is_not_nesting(tmp_path, quotes):
    text = "Go. " * 100 + "\n" + "[\n" * 100 + "{" * 100
    (path := tmp_path / "s.toml").write_text(f"# {quotes}\nx = {quotes}\n{text}{quotes}")
    assert read_document(path) == {"x": text}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("@daily " + "x" * 131_072, "line 1 is over the limit of 131,072 characters"),
        ("@daily x\n" * 200_001, "limit of 200,000 jobs"),
        ("#\n" * 1_000_001, "limit of 1,000,000 lines"),
        ("".join(f"A{n}=1\n" for n in range(1_001)), "limit of 1,000 variables"),
        ("A=" + "x" * 100_000 + "\n@daily x" * 700, "copied into each task"),
        ("?\n" * 1_000, "the lines from 101 on were not read"),
    ],
    ids=range(6),
)
def test_the_limits_of_a_crontab(text, problem):
    assert problem in refusal_of("crontab", "-", "--timezone", "UTC", input=text)
