"""The examples of docs/migrating.md."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.definitions.importers.helpers import SAMPLES
from tests.support.command_line import dueline

PAGE = (Path(__file__).parents[3] / "docs" / "migrating.md").read_text(encoding="utf-8")


def blocks(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


@pytest.mark.parametrize("heading", ["From cron", "From Celery beat", "From Temporal"])
def test_the_import_prints_the_file_shown(tmp_path, monkeypatch, heading):
    example = blocks(heading)
    (tmp_path / "shop.py").write_text(example.get("python", ""))
    shutil.copy(SAMPLES / "temporal-nightly-report.json", tmp_path / "nightly-report.json")
    importing, previewing, *online = re.findall(r"dueline (.*?)(?: > schedules.toml| &)?\n", example["sh"])
    printed = subprocess.run(
        [sys.executable, "-m", "dueline.cli", *shlex.split(importing)],
        input=example.get("crontab", "").encode(),
        stdout=subprocess.PIPE,
        cwd=tmp_path,
        env={**os.environ, "TZ": "UTC"},
        check=True,
    ).stdout
    assert tomllib.loads(printed.decode()) == tomllib.loads(example["toml"])

    monkeypatch.chdir(tmp_path)
    Path("schedules.toml").write_bytes(printed)
    assert dueline("check", "schedules.toml").stderr == ""
    for command in (previewing, *(f"{each} --help" for each in online)):
        assert dueline(*shlex.split(command)).exit_code == 0


def test_the_protocols_example_sends_the_task_shown(world):
    example = tomllib.loads(blocks("The Celery protocol")["toml"])
    world.put("send-digest", **example["schedules"]["send-digest"])
    world.advance(6 * 3_600, stride=3_600)
    world.advance(3_600, stride=600)
    (task,) = world.broker.queues["mail"].history
    assert f"`{task.headers['id']}`" in PAGE
