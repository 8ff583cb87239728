"""Several files and folders, defaults, and applying from CI."""

import json
from pathlib import Path

import pytest

from tests.support.command_line import dueline
from tests.support.world_command_line import run_command

YEARLY = 'cron = "@yearly"\n'


def write(**texts):
    for name, text in texts.items():
        path = Path("jobs", *name.split("__"))
        path = path if path.suffix else path.with_suffix(".toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def stored(world):
    return sorted(
        f"{each.namespace}/{each.schedule}" for each in world.listing("list_schedules", namespace="*")
    )


def test_pruning_considers_all_the_files_together(world):
    for name in ("a", "b", "old"):
        world.put(name, "shop")
    world.put("untouched")
    write(
        one=f'namespace = "shop"\n[schedules.a]\n{YEARLY}pool = "db"\nafter = "b"',
        deep__two=f'namespace = "shop"\n[schedules.b]\n{YEARLY}[pools.db]\nslots = 1',
        other=f'namespace = "crm"\n[schedules.a]\n{YEARLY}',
        tasks='[tasks.a]\ncommand = "true"',
        routes='[targets]\nops = "${OPS}"\n[routes.default]\nto = "ops"',
        **{
            "schedule-file.json": '{"$schema": "http://json-schema.org/draft-07/schema#", "properties": {}}',
            ".git__x.toml": "?",
            "notes.md": "?",
        },
    )
    result = run_command(world, "dueline apply jobs jobs/one.toml --prune --yes")
    assert (result.exit_code, result.stderr) == (0, "")
    assert stored(world) == ["crm/a", "default/untouched", "shop/a", "shop/b"]
    again = json.loads(run_command(world, "dueline apply jobs --prune --dry-run --json").stdout)
    assert [part["namespace"] for part in again["parts"]] == ["shop", "crm"]

    assert list(json.loads(dueline("preview", "jobs", "--json").stdout)) == ["shop/b", "shop/a", "crm/a"]
    checked = dueline("check", "jobs")
    assert checked.exit_code == 0, checked.stderr
    assert "shop (3 files): ok, 2 schedules, 1 pool and 1 task" in checked.stdout
    assert 'jobs/deep/two.toml: b: task: "b" is not in these files' in checked.stderr
    assert ("pool:" in checked.stderr, 'after: "b" is not in' in checked.stderr) == (False, False)


def test_a_broken_file_of_a_folder_changes_nothing(world):
    world.put("b")
    write(one="[schedules.a]", two="[schedules.b")
    result = run_command(world, "dueline apply jobs --prune --yes")
    assert (result.exit_code, "jobs/two.toml: is not valid TOML" in result.stderr) == (2, True)
    assert stored(world) == ["default/b"]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("[schedules.a]", "a"),
        ('[tasks.a]\nurl = "http://localhost/"', "task a"),
        ("[pools.a]\nslots = 1", "pool a"),
        ('[windows.a]\ncron = "@daily"\nduration = "1h"', "window a"),
    ],
)
def test_a_name_in_two_files_is_an_error_that_names_both(text, label):
    write(one=text, two=text)
    result = dueline("check", "jobs")
    assert (result.exit_code, result.stderr) == (
        2,
        f"jobs/two.toml: {label}: is also defined in jobs/one.toml\n",
    )


def test_upstreams_are_followed_across_files_and_namespaces():
    write(
        one=f'[schedules.a]\n{YEARLY}after = {{ schedule = "b", namespace = "crm" }}',
        two=f'namespace = "crm"\n[schedules.b]\n{YEARLY}',
    )
    previewed = json.loads(dueline("preview", "jobs", "--json", "--deadlines").stdout)
    assert previewed["default/a"][0]["upstreams"][0]["count"] == 1
    write(
        two=f'namespace = "crm"\n[schedules.b]\n{YEARLY}after = {{ schedule = "a", namespace = "default" }}'
    )
    assert "jobs/two.toml: b: after: makes a cycle" in dueline("check", "jobs").stderr


def test_a_folder_without_schedule_files_is_refused():
    write(**{"notes.md": ""})
    assert dueline("preview", "jobs").stderr == "jobs: holds no .toml or .json file\n"


def test_defaults_fill_in_what_each_schedule_omits_and_can_use(world):
    write(
        one="""
        [defaults]
        timezone = "Asia/Tokyo"
        retry = { tries = 3 }
        labels = { team = "data", tier = "1" }
        [schedules.plain]
        [schedules.own]
        cron = "TZ=UTC @daily"
        retry = { backoff = 5 }
        labels = { tier = "2" }
        [schedules.watched]
        protocol = "watch"
        """,
        two="[schedules.apart]",
    )
    assert run_command(world, "dueline apply jobs").exit_code == 0
    labels, zone = {"team": "data", "tier": "1"}, "Asia/Tokyo"
    assert {each.schedule: each.definition for each in world.listing("list_schedules")} == {
        "plain": {"timezone": zone, "retry": {"tries": 3}, "labels": labels},
        "own": {"cron": "TZ=UTC @daily", "retry": {"backoff": 5}, "labels": labels | {"tier": "2"}},
        "watched": {"protocol": "watch", "timezone": zone, "labels": labels},
        "apart": {},
    }


def test_a_bad_default_is_reported_once():
    write(one='[defaults]\noverlap = "skp"\nevery = "1h"\n[schedules.a]\n[schedules.b]')
    assert dueline("check", "jobs").stderr.splitlines() == [
        'jobs/one.toml: defaults: overlap: "skp" is unknown; did you mean "skip"?',
        "jobs/one.toml: defaults: every: belongs to one schedule, and cannot be a default",
    ]


def test_the_exit_code_tells_of_changes_and_pauses_are_mentioned(world):
    line = "dueline apply jobs --dry-run --exit-code"
    write(one="[schedules.a]\n[schedules.b]\npaused = true")
    assert run_command(world, line).exit_code == 3
    assert run_command(world, "dueline apply jobs --exit-code").exit_code == 2
    run_command(world, "dueline apply jobs")
    world.command("pause", "a", note="incident")
    world.command("resume", "b")
    result = run_command(world, line)
    assert (result.exit_code, result.stdout.splitlines()[:2]) == (
        0,
        [
            '! a is paused ("incident"), and stays so',
            "! b was resumed, and keeps running although the file has paused = true",
        ],
    )
    write(one="[schedules.a]\npaused = false")
    (pause,) = json.loads(run_command(world, f"{line} --json").stdout)["pauses"]
    assert pause == {"schedule": "a", "paused": True, "paused_after": False, "note": "incident"}
    write(one="[pools.db]\nslots = 1")
    assert run_command(world, line).exit_code == 3


@pytest.mark.parametrize("cron", ["0 12 * * ? *", "0 8 1 * ? *", "0 0 ? * * *"])
def test_a_misplaced_question_mark_is_refused_unless_the_schedule_has_it(world, monkeypatch, cron):
    with monkeypatch.context() as first_release:
        first_release.setattr("dueline.rules.runs.commands.check_new_expressions", lambda *_: None)
        world.put("old", cron=cron)
    world.put("twin", cron=cron.replace("?", "*"))
    world.restart()
    write(one=f'[schedules.old]\ncron = "{cron}"\nqueue = "other"')
    assert run_command(world, "dueline apply jobs").exit_code == 0
    assert world.describe("old").definition["queue"] == "other"
    assert world.describe("old").next_times == world.describe("twin").next_times != []

    reply = world.request({"type": "put_schedule", "schedule": "new", "definition": {"cron": cron}})
    write(two=f'[schedules.new]\ncron = "{cron}"\n[schedules.fine]')
    applied, checked = run_command(world, "dueline apply jobs"), dueline("check", "jobs")
    assert (reply.error.code, applied.exit_code, checked.exit_code) == ("invalid", 2, 2)
    for message in (reply.error.message, applied.stderr, checked.stderr):
        assert 'new: cron: "' in message
        assert 'dialect = "eventbridge"' in message
    assert stored(world) == ["default/old", "default/twin"]


def test_list_shows_a_celery_schedules_queue(world):
    world.put(protocol="Celery", timeout="1m")
    assert run_command(world, "dueline list").stdout.split()[-1] == "celery"
