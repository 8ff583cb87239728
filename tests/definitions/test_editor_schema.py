"""The published schema of schedule files agrees with the reader."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from dueline.definitions import schedule_file
from dueline.definitions.definition_reader import read_definition, write_definition
from dueline.messages.errors import Refusal
from tests.definitions.test_definition_reader import EVERY_KEY

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs" / "schemas" / "schedule-file.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)


def as_an_editor_sees(toml):
    return json.loads(json.dumps(tomllib.loads(toml), default=str))


def test_it_is_a_valid_schema_with_help_for_every_key():
    Draft7Validator.check_schema(SCHEMA)
    assert schedule_file.schedule_file_schema() == SCHEMA
    assert '"description": ""' not in json.dumps(SCHEMA)


def test_it_accepts_every_example():
    pages = [page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    examples = [block for page in pages for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL)]
    examples += [path.read_text(encoding="utf-8") for path in ROOT.glob("examples/*.toml")]
    files = [example for example in examples if re.search(r"^\[(schedules|tasks)\.", example, re.MULTILINE)]
    assert len(files) > 5
    for example in files:
        VALIDATOR.validate(as_an_editor_sees(example))
    VALIDATOR.validate({"schedules": {"all": write_definition(read_definition(EVERY_KEY))}})


@pytest.mark.parametrize(
    ("document", "is_valid"),
    [
        ({"$schema": "schedule-file.json", "namespace": None}, True),
        ({"schedule": {}}, False),
        ({"namespace": "a b"}, False),
        ({"tasks": {"a": {"command": ["sleep", 1], "env": {"N": 1}}}}, True),
        ({"tasks": {"a": {"command": "make", "dir": "."}}}, False),
        ({"tasks": {"a": {}}}, False),
        *(
            ({"schedules": {"a": table}}, is_valid)
            for table, is_valid in [
                ({"overlap": "BufferOne", "dialect": " Quartz", "paused": "TRUE"}, True),
                ({"overlap": "SCHEDULE_OVERLAP_POLICY_SKIP", "retry": None, "every": "PT15M"}, True),
                ({"calendar": {"business_day": [1, "last"]}, "skip": ["2030-12-25", {"month": 8}]}, True),
                ({"sla": {"steps": {"load": {"expected_end_time": "8am"}}}}, True),
                ({"overlap": "bufer_one"}, False),
                ({"timezon": "UTC"}, False),
                ({"every": "soon"}, False),
                ({"every": -1}, False),
                ({"paused": "maybe"}, False),
                ({"retry": {"tries": 0}}, False),
                ({"retry": {"trys": 2}}, False),
                ({"calendar": [{"hours": 9}]}, False),
                ({"skip": {"weekday": "Sat"}}, False),
                ({"labels": {"tier": 1}}, False),
                ({"sla": {"steps": {"load": {"expected_end": "8am"}}}}, False),
            ]
        ),
    ],
    ids=str,
)
def test_it_agrees_with_the_reader(tmp_path, document, is_valid):
    path = tmp_path / "schedules.json"
    path.write_text(json.dumps(document))
    try:
        schedule_file.load_schedule_file(path)
    except Refusal:
        assert not is_valid
    else:
        assert is_valid
    assert VALIDATOR.is_valid(document) == is_valid
