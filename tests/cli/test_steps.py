"""The command line on a schedule with steps."""

import json
import re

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
        assert rows["transform"][-1] == "waits for customers"
    printed = run_command(world, "dueline logs job")
    assert printed.stdout == "from orders\nfrom customers\n"
    assert [line.partition(":")[0] for line in printed.stderr.splitlines()] == ["orders", "customers"]
    assert run_command(world, "dueline logs job --step customers").stdout == "from customers\n"


def test_preview_shows_the_order_of_the_steps(file):
    assert re.findall(r"\d\. .*\w", dueline("preview", file).stdout) == ["1. apple, other, add", "2. zebra"]
    chain = "".join(f"steps.s{number + 1}.after = 's{number}'\n" for number in range(99))
    file.write_text(f"[schedules.job]\nsteps.s0 = {{}}\n{chain}")
    shown = dueline("preview", file).stdout
    assert "12. s11" in shown and "and 88 more" in shown


def test_a_step_names_the_steps_that_it_waits_for(world):
    def awaited(record):
        assert {each.kind for each in record.waiting_for} <= {"step"}
        return [each.name for each in record.waiting_for]

    begin(world, NIGHTLY)
    world.put(every=3600, steps={"transform": {}})
    assert awaited(world.run(3600).steps.transform) == ["orders", "customers"]
    finish(world, "orders")
    ids = {name: step.run_id for name, step in world.run(3600).steps.items()}
    for run in (world.run(3600), world.describe().running[0], world.command("why")):
        assert [awaited(step) for step in run.steps.values()] == [[], [], ["customers"], *[["transform"]] * 2]
    assert awaited(world.command("why", None, run_id=ids["transform"])) == ["customers"]
    world.command("cancel_run", None, run_id=ids["transform"])
    steps = world.run(3600).steps
    assert (awaited(steps.transform), awaited(steps.report)) == ([], ["transform"])


def test_the_command_that_why_gives_for_the_output_runs_in_a_namespace_with_a_hyphen(world, deliver):  # noqa: F811
    world.put(namespace="-x", steps={"a": {}})
    run_id = world.trigger(namespace="-x")
    deliver(chunk(start_of(world, "a").run_id, 0, "hello"))
    hint = run_command(world, f"dueline why -- {run_id}").stdout.partition("Its output: ")[2]
    assert run_command(world, hint).stdout == "hello\n"


@pytest.mark.parametrize(("name", "is_warned"), [("ordres", True), ("orders", False), ("upload", False)])
def test_check_warns_of_a_deadline_on_a_misspelt_step(file, name, is_warned):
    file.write_text(
        f"[schedules.job]\nevery = '1d'\nsteps.orders = {{}}\nsla.steps.{name}.expected_end_time = '+1h'"
    )
    assert ('did you mean "orders"?' in dueline("check", file).stderr) == is_warned
