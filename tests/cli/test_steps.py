"""The command line on a schedule with steps."""

import json

import pytest

from dueline.definitions.schedule_file import load_schedule_file
from dueline.runners.command_tasks.worker import command_worker
from tests.cli.helpers import rows_of
from tests.queries.test_logs import chunk, deliver, writer  # noqa: F401
from tests.rules.steps.helpers import NIGHTLY, begin, finish, start_of
from tests.support.command_line import dueline
from tests.support.world_command_line import run_command

FILE = """
[schedules.job]
cron = "0 2 * * *"

[schedules.job.steps]
zebra = { after = "apple", queue = "crm", input = { b = [1], a = "x" }, sla.expected_end_time = "03:00" }
apple = {}
other = { task = "elsewhere", queue = "far" }
add = { protocol = "celery", timeout = "1m" }

[tasks]
zebra = { command = "true" }
apple = { command = "true" }
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "jobs.toml").write_text(FILE)
    return tmp_path / "jobs.toml"


def test_the_tasks_that_a_schedule_needs_are_those_of_its_steps(file):
    assert command_worker(load_schedule_file(file), None).queues == ["crm", "default"]
    [warning] = json.loads(dueline("check", file, "--json").stdout)["warnings"]
    assert warning.endswith(
        'job: steps: other: task: "elsewhere" is not in this file, so another worker must have it'
    )
    assert "zebra" in dueline("preview", file).stdout


@pytest.mark.parametrize("flag", ["", "--json"])
def test_an_export_gives_the_same_steps_in_the_same_order(world, file, flag):
    assert run_command(world, f"dueline apply {file}").exit_code == 0
    exported = file.with_name("exported.json" if flag else "exported.toml")
    exported.write_text(run_command(world, f"dueline export {flag}").stdout)
    before, after = (load_schedule_file(each).definitions["job"] for each in (file, exported))
    assert dict(after.steps) == dict(before.steps) and after.sla == before.sla
    assert list(after.steps) == list(before.steps)
    assert "unchanged" in run_command(world, f"dueline apply {exported}").stdout


def test_an_export_refuses_a_steps_input_that_no_file_can_carry(world):
    world.put(steps={"a": {"input": b"\0"}})
    assert "steps: a: input: holds bytes" in run_command(world, "dueline export").stderr


def test_runs_describe_why_and_logs_show_the_steps(world, deliver, monkeypatch):  # noqa: F811
    monkeypatch.setenv("COLUMNS", "200")
    begin(world, NIGHTLY)
    deliver(*(chunk(start_of(world, name).run_id, 0, f"from {name}") for name in ("orders", "customers")))
    finish(world, "orders", status="failed", error="no such table")
    _, row = rows_of(run_command(world, "dueline runs").stdout)
    assert row[-1] == "0 of 5 steps done, now customers"
    for line in ("runs --steps", "describe job", "why job"):
        rows = {row[0]: row for row in rows_of(run_command(world, f"dueline {line}").stdout)}
        assert (rows["orders"][1], rows["orders"][-1]) == ("failed", "no such table")
        assert rows["transform"][-1] == "waits for earlier steps"
    printed = run_command(world, "dueline logs job")
    assert printed.stdout == "from orders\nfrom customers\n"
    assert [line.partition(":")[0] for line in printed.stderr.splitlines()] == ["orders", "customers"]
    assert run_command(world, "dueline logs job --step customers").stdout == "from customers\n"
