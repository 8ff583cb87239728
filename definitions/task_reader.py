"""Reads a `[tasks.NAME]` table: a command to run, or a URL to call."""

import re
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from ..messages.errors import Refusal, collecting, quoted
from .definition_reader import QUEUE_NAME, read_queue
from .keys import TEXT, TEXT_OR_INTEGER, Key, map_of, or_null, table_of, word_key
from .tables import expect_table, key_label, read_keys
from .variables import read_template

Method = Literal["get", "head", "post", "put", "patch", "delete"]

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = ("content-length", "transfer-encoding", "webhook-id", "webhook-timestamp", "webhook-signature")


class CommandTask(Struct, frozen=True, kw_only=True):
    """A command that a worker may run. A tuple is run directly, and a string through the shell."""

    command: str | tuple[str, ...]
    cwd: Path
    env: dict[str, str] = {}
    queue: str | None = None


class HttpTask(Struct, frozen=True, kw_only=True):
    """A URL that a worker may call. Its texts still hold their `${NAME}` variables."""

    url: str
    method: Method = "post"
    headers: dict[str, str] = {}
    secret: str | None = None
    queue: str | None = None

    def __repr__(self) -> str:
        return "HttpTask(…)"


def read_task(table: dict[str, Any], folder: Path) -> CommandTask | HttpTask:
    problems: list[str] = []
    values = read_keys(table, _TASK_KEYS, problems)
    given = [key for key, value in table.items() if value is not None]
    if "command" in given and "url" in given:
        problems.append("url: a task has either a command or a url, not both")
    elif "url" in given:
        problems += (f"{key}: is only for a task with a command" for key in given if key in _COMMAND_KEYS)
    elif "command" in given:
        problems += (f"{key}: is only for a task with a url" for key in given if key in _HTTP_KEYS)
    else:
        problems.append("command: is required, unless the task has a url")
    if problems:
        raise Refusal(*problems)
    if "url" in values:
        return HttpTask(**values)
    return CommandTask(**values | {"cwd": (folder / values.get("cwd", "")).resolve()})


def _read_headers(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise Refusal('expected a table, such as { Authorization = "Bearer ${TOKEN}" }')
    headers: dict[str, str] = {}
    problems: list[str] = []
    for name, text in value.items():
        with collecting(problems, key_label(name)):
            if not _HEADER_NAME.fullmatch(name):
                raise Refusal("is not the name of a header")
            if name.lower() in _OWN_HEADERS:
                raise Refusal("is set by the worker")
            if text is not None:
                headers[name] = read_template(str(text) if type(text) is int else text)
    if problems:
        raise Refusal(*problems)
    return headers


def _read_command(value: object) -> str | tuple[str, ...]:
    if isinstance(value, str) and value.strip():
        return _read_argument(value)
    if isinstance(value, list) and value and value[0] != "":
        return tuple(_read_argument(item) for item in value)
    raise Refusal(f"expected a shell command, or a list of a program and its arguments, got {quoted(value)}")


def _read_env(value: object) -> dict[str, str]:
    variables = {name: text for name, text in expect_table(value).items() if text is not None}
    problems: list[str] = []
    for name, text in variables.items():
        with collecting(problems, key_label(name)):
            if not name or "=" in name or not name.isprintable():
                raise Refusal("is not the name of a variable")
            variables[name] = _read_argument(text)
    if problems:
        raise Refusal(*problems)
    return variables


def _read_argument(value: object) -> str:
    """Returns text that a process can be given. Of other values, only a whole number has an obvious text."""
    if isinstance(value, int) and not isinstance(value, bool) and value.bit_length() <= 64:
        return str(value)
    if not isinstance(value, str):
        raise Refusal(f"expected text in quotes, got {quoted(value)}")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in value):
        raise Refusal(f"{quoted(value)} holds a character that cannot be passed to a process")
    return value


_COMMAND_KEYS = {
    "command": Key(
        _read_command,
        {"type": ["string", "array"], "items": TEXT_OR_INTEGER, "minItems": 1},
        "A list is run directly, and a string through the shell.",
    ),
    "cwd": Key(_read_argument, TEXT_OR_INTEGER, "The working directory. Default: the file's folder."),
    "env": Key(_read_env, map_of(or_null(TEXT_OR_INTEGER)), "Extra environment variables."),
}
_HTTP_KEYS = {
    "url": Key(
        read_template, TEXT, "The address to call, in place of a command. ${NAME} stands for a variable."
    ),
    "method": word_key(Method, 'The HTTP method. Default: "post".'),
    "headers": Key(_read_headers, map_of(or_null(TEXT_OR_INTEGER)), "Extra headers, which may use ${NAME}."),
    "secret": Key(read_template, TEXT, "Signs each call as Standard Webhooks does. Best given as ${NAME}."),
}
_TASK_KEYS = {
    **_COMMAND_KEYS,
    **_HTTP_KEYS,
    "queue": Key(read_queue, QUEUE_NAME, "The queue from which the worker takes this task's starts."),
}
TASK_SCHEMA = table_of(_TASK_KEYS) | {
    "oneOf": [
        {
            "required": [key],
            "properties": {key: {"not": {"type": "null"}}, **{other: {"type": "null"} for other in others}},
        }
        for key, others in (("command", _HTTP_KEYS), ("url", _COMMAND_KEYS))
    ]
}
