import codecs
import json
from pathlib import Path

import msgpack
import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.definitions.schedule_file import load_schedule_file
from dueline.definitions.task_reader import CommandTask
from dueline.messages.errors import Refusal

CLEAN = """\
namespace = "billing"

[schedules."Übersicht"]  # the team's report
cron = "30 23 * * Mon-Fri"
timezone = "Europe/Berlin"
start = 2030-01-01T08:00:00
skip = [2030-12-25]
task = "build"
input = { since = 2030-01-01T00:00:00Z, note = "10\u00a0km" }

[tasks.build]
command = ["python", "report.py", 7]
cwd = "jobs"
env = { WORKERS = 4, REGION = "eu" }
queue = "reports"

[tasks.tidy]
command = "rm -f *.tmp"
"""


def load(folder, content, name="schedules.toml"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_schedule_file(path)


def problems_of(folder, content, name="schedules.toml"):
    with pytest.raises(Refusal) as refused:
        load(folder, content, name)
    prefix = f"{folder / name}: "
    assert all(problem.startswith(prefix) for problem in refused.value.problems)
    return [problem.removeprefix(prefix) for problem in refused.value.problems]


def test_tasks_run_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").mkdir()
    loaded = load(Path("conf"), CLEAN)
    folder = (tmp_path / "conf").resolve()
    assert loaded.namespace == "billing"
    assert loaded.tasks == {
        "build": CommandTask(
            command=("python", "report.py", "7"),
            cwd=folder / "jobs",
            env={"WORKERS": "4", "REGION": "eu"},
            queue="reports",
        ),
        "tidy": CommandTask(command="rm -f *.tmp", cwd=folder),
    }


def test_tables_mean_the_same_in_either_encoding(tmp_path):
    loaded = load(tmp_path, CLEAN)
    table = loaded.tables["Übersicht"]
    assert table["input"] == {"since": "2030-01-01T00:00:00+00:00", "note": "10\u00a0km"}
    for carried in (json.loads(json.dumps(table)), msgpack.unpackb(msgpack.packb(table))):
        assert read_definition(carried) == loaded.definitions["Übersicht"]


SAVED_AS = {
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-32 big-endian": codecs.BOM_UTF32_BE + CLEAN.encode("utf-32-be"),
    "two marks": codecs.BOM_UTF8 + CLEAN.encode("utf-8-sig"),
    "a name without quotes": CLEAN.replace('"Übersicht"', "Übersicht"),
    "a decomposed name": CLEAN.replace('"Ü', '"\u200bU\u0308'),
    "non-breaking spaces": CLEAN.replace(" = ", "\u00a0=\u00a0"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_however_it_was_saved(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


def test_json_with_comments_and_last_commas(tmp_path):
    content = """// exported
        {"schedules": {"a": {/* "every": 1, */ "input": ["http://x/*y*/", ",]",], }, // it's the last
        }}"""
    assert load(tmp_path, content, "schedules").tables == {"a": {"input": ["http://x/*y*/", ",]"]}}


def test_json_keeps_odd_spaces_only_in_strings(tmp_path):
    content = '{/* 5" */\u00a0"schedules":\u200b{"a": {"input": "10\u00a0km"}}}'
    assert load(tmp_path, content, "schedules.json").tables == {"a": {"input": "10\u00a0km"}}


@pytest.mark.parametrize("name", ["schedules.json", "schedules"])
def test_json(tmp_path, name):
    loaded = load(tmp_path, '{"namespace": null, "schedules": {"a": {"every": 5, "task": null}}}', name)
    assert (loaded.namespace, loaded.tables) == ("default", {"a": {"every": 5}})


def test_all_errors_come_at_once(tmp_path):
    content = """
        namespace = "a b"
        [schedule.lost]
        [schedules.nightly]
        cron = "0 25 * * *"
        overlap = "bufer_one"
        timezone = "Europe/Berln"
        [schedules.never]
        cron = "0 0 31 2 *"
        [schedules.fine]
        cron = "@daily"
        [tasks.build]
        comand = "make"
        env = { DEBUG = true }
    """
    assert problems_of(tmp_path, content) == [
        'namespace: expected 1 to 64 letters, digits, _ or -, got "a b"',
        'schedule: the key "schedule" is unknown; did you mean "schedules"?',
        'nightly: overlap: "bufer_one" is unknown; did you mean "buffer_one"?',
        'nightly: timezone: "Europe/Berln" is unknown; did you mean "Europe/Berlin"?',
        'nightly: cron: "0 25 * * *": hour: expected 0 to 23, got "25"',
        'never: cron: "0 0 31 2 *" matches no date, so it would never fire',
        'task build: comand: the key "comand" is unknown; did you mean "command"?',
        "task build: env: DEBUG: expected text in quotes, got True",
        "task build: command: is required, unless the task has a url",
    ]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("[schedules.a]\nevery = 5m", "(at line 2, column 10): every = 5m"),
        ("[schedules.a]\nevery = \u201c5m\u201d", "use straight quotes"),
        ("\n# café".encode("cp1252"), "line 2 is not valid UTF-8"),
        ('{"schedules": {"a": {}, "a": {}}}', 'the key "a" is given twice'),
        ('{"schedules": {"a": {}, "a ": {}}}', "a: is given twice"),
        ('{"schedules": {"a": {,}}}', "is not valid JSON"),
        ('/* é\n */ {\n"schedules": x}', 'Expecting value (at line 3, column 14): "schedules": x}'),
        ('{"schedules": {"a": {"input": NaN}}}', "a: input: holds nan"),
        (codecs.BOM_UTF8 + b"#\n\xe9", "line 2 is not valid UTF-8"),
        ('[tasks.a]\ncwd = "C:\\Users"', "double each backslash"),
        ("```toml\n[schedules.a]\n```", "remove the Markdown fence"),
        ('{"schedules": ' + "[" * 100_000, "nested too deeply"),
        ("", "is empty"),
        ("[[schedules]]", "schedules: expected a table, got a list"),
        ("[schedules]\na = 1", "a: expected a table, got 1"),
        ('[schedules."a\\u001b"]', '"a\\u001b": name: expected 1 to 128 bytes of printable text'),
        ("[schedules.a]\ninput = [nan]", "a: input: holds nan"),
        ('[schedules.a]\ncron = "0 0 0 15W * ?"\ndialect = "quarz"', 'did you mean "quartz"?'),
        ("[tasks.a]\ncommand = []", "task a: command: expected a shell command"),
        ('[tasks.a]\ncommand = "a\\u0000"', "cannot be passed to a process"),
        ('[tasks.a]\ncommand = "a"\nenv = { "A=B" = "c" }', "A=B: is not the name of a variable"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_refusal(tmp_path, content, problem):
    [found] = problems_of(tmp_path, content)
    assert problem in found


def test_a_missing_file(tmp_path):
    with pytest.raises(Refusal, match=r"absent\.toml: cannot be read: No such file"):
        load_schedule_file(tmp_path / "absent.toml")
