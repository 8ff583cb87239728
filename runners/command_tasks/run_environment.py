"""Gives a command its start's fields as DUELINE_RUN_* variables."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack

import msgspec

from ...messages.starts import PlainStart, Start

_PREFIX = "DUELINE_RUN_"
_JSON_FIELDS = {"input", "last_result"}
# Linux refuses to start a program with one variable over 128 KiB.
_MAX_VARIABLE_BYTES = 64 * 1024
_NAMES = {
    attribute: (_PREFIX + field.removeprefix("run_").upper()).encode()
    for attribute, field in zip(Start.__struct_fields__, Start.__struct_encode_fields__, strict=True)
    if field != "claim_ahead"  # it is for the worker
}
_PIPELINE_FIELDS = _NAMES.keys() - PlainStart.__struct_fields__


def task_environment(task_variables: Mapping[str, str]) -> dict[bytes, bytes]:
    """Returns the variables that all runs of a task share."""
    # A worker can itself be some run's command, and that run's variables are not this one's.
    inherited = {name: value for name, value in os.environb.items() if not name.startswith(_PREFIX.encode())}
    return inherited | {name.encode(): value.encode() for name, value in task_variables.items()}


def run_variables(start: Start, files: ExitStack) -> dict[bytes, bytes]:
    """Returns one run's variables. A large value is in a file, NAME_FILE, until `files` closes."""
    variables = {}
    for field, name in _NAMES.items():
        value = getattr(start, field)
        if field in _PIPELINE_FIELDS and not (value or start.step_name):
            continue
        text = msgspec.json.encode(value) if field in _JSON_FIELDS else _plain_text(value)
        if len(text) > _MAX_VARIABLE_BYTES:
            folder = files.enter_context(tempfile.TemporaryDirectory(prefix="dueline-run-"))
            path = os.path.join(folder, field)
            with open(path, "wb") as file:
                file.write(text)
            name, text = name + b"_FILE", os.fsencode(path)
        variables[name] = text
    return variables


def _plain_text(value: object) -> bytes:
    if type(value) is str:
        # A variable ends at a NUL. JSON escapes them, but an earlier run's error text can hold one.
        return value.replace("\0", "\ufffd").encode()
    if value is None:
        return b""
    if type(value) is float:
        # A shell's arithmetic takes no "60.0".
        return str(int(value) if value.is_integer() else value).encode()
    return msgspec.json.encode(value).strip(b'"')
