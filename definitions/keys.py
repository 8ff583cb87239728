"""`Key`, which describes a key of a schedule file once, for both the reader and the editors' JSON Schema."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

from msgspec import Struct

from ..messages.scalars import read_switch, word_reader

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
TEXT_OR_INTEGER: Schema = {"type": ["string", "integer"]}
TIME: Schema = {"type": ["string", "number"]}
DURATION: Schema = {"type": ["string", "number"], "minimum": 0, "pattern": "[0-9]"}


class Key(Struct, frozen=True):
    """How one key of a table is read, and what an editor is told about it."""

    read: Callable[[Any], Any]  # returns the value's meaning, or raises `Refusal`
    schema: Schema = {}
    help: str = ""
    field: str = ""  # where `Definition` keeps a schedule's key, if under another name


def word_key(words: object, help: str) -> Key:
    """Returns a key that takes one of the words of a `Literal`."""
    return Key(word_reader(get_args(words)), one_of(get_args(words)), help)


def switch_key(help: str) -> Key:
    return Key(read_switch, {"type": ["boolean", "string"], "pattern": _in_any_case(("true", "false"))}, help)


def table_of(keys: Mapping[str, Key]) -> Schema:
    properties = {name: {"description": key.help, **or_null(key.schema)} for name, key in keys.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def or_null(form: Schema) -> Schema:
    """Lets a schema accept null, which in a JSON file stands for an omitted key."""
    if "anyOf" in form:
        return {"anyOf": [*form["anyOf"], {"type": "null"}]}
    if "type" in form:
        return form | {"type": [*([form["type"]] if isinstance(form["type"], str) else form["type"]), "null"]}
    return form


def map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def one_or_list(*forms: Schema) -> Schema:
    return {"anyOf": [*forms, {"type": "array", "items": {"anyOf": list(forms)} if forms[1:] else forms[0]}]}


def name_of(characters: str) -> Schema:
    return {"type": "string", "pattern": rf"^\s*[{characters}]{{1,64}}\s*$"}


def count_from(lowest: int) -> Schema:
    return {"type": ["integer", "string"], "pattern": r"^\s*[0-9]+\s*$", "minimum": lowest}


def one_of(words: tuple[str, ...], optional_prefix: str = "") -> Schema:
    """Returns the schema of a word. Editors offer what `enum` lists, and the pattern passes other forms."""
    return {
        "anyOf": [{"enum": list(words)}, {"type": "string", "pattern": _in_any_case(words, optional_prefix)}]
    }


def _in_any_case(words: tuple[str, ...], optional_prefix: str = "") -> str:
    """Returns a pattern for the words in any letter case, for which JSON Schema has no flag."""

    def loosely(word: str) -> str:
        return "".join(
            "[ _.-]?" if each == "_" else f"[{each.upper()}{each}]" if each.isalpha() else each
            for each in word
        )

    prefix = f"({loosely(optional_prefix)})?" if optional_prefix else ""
    return rf"^\s*{prefix}({'|'.join(map(loosely, words))})\s*$"
