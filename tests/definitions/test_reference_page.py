import re
from pathlib import Path

import pytest

from dueline.definitions.schedule_file import load_schedule_file
from tests.definitions.test_definition_reader import EVERY_KEY

PAGE = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "example", re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL), ids=lambda _: "example"
)
def test_examples_load(tmp_path, example):
    path = tmp_path / "schedules.toml"
    path.write_text(example, encoding="utf-8")
    assert load_schedule_file(path).definitions


def test_every_key_has_a_row():
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", PAGE, re.MULTILINE))
    assert [key for key in EVERY_KEY if f"`{key}`" not in first_cells] == []
