"""Each import goes through the command line, and its output through the reader that `dueline check` uses."""

import json
import tomllib
from datetime import datetime
from pathlib import Path

from dueline.definitions.schedule_file import load_schedule_file
from dueline.rules.times import timetable
from tests.support.command_line import dueline

SAMPLES = Path(__file__).with_name("samples")


class Output:
    def __init__(self, folder, *arguments, **options):
        result = dueline("import", *arguments, **options)
        assert result.exit_code == 0, result.stderr
        self.stderr = result.stderr
        self.document = (json if "--json" in arguments else tomllib).loads(result.stdout)
        self.schedules, self.tasks = self.document["schedules"], self.document.get("tasks", {})
        path = folder / "imported"
        path.write_bytes(result.stdout_bytes)
        self.file = load_schedule_file(path)

    def times(self, name, after, count):
        table = timetable(self.file.definitions[name].times)
        cursor, found = int(datetime.fromisoformat(after).timestamp()), []
        while len(found) < count and (cursor := table.next_after(cursor)) is not None:
            found.append(cursor)
        return found


def refusal_of(*arguments, **options):
    result = dueline("import", *arguments, **options)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def instants(*texts):
    return [int(datetime.fromisoformat(text).timestamp()) for text in texts]
