"""Loads the named SQL statements, and fills their slots.

A statement is in the `.sql` file beside the module that runs it, and serves both databases. It is a template:
`{}` stands for the next parameter, and `{name}` for a piece of SQL that the caller or the driver supplies.
"""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from string import Formatter


@cache
def statements(dialect: str) -> dict[str, str]:
    """Returns the templates by name. One in the driver's own file replaces the shared one."""
    root = resources.files(__package__)
    folders = (root, root / "shard", root / "leases", root / "queries", root / "logs")
    files = [file for folder in folders for file in folder.iterdir() if file.name.endswith(".sql")]
    named = {}
    for file in (*files, root / "drivers" / f"{dialect}.sql"):
        named.update(read_statements(file.read_text(encoding="utf-8")))
    return named


def read_statements(text: str) -> dict[str, str]:
    """Splits a file at each `-- name:` line, and leaves out the lines that are comments."""
    sections = (section.strip().splitlines() for section in text.split("-- name: ")[1:])
    return {name: "\n".join(line for line in lines if not line.startswith("--")) for name, *lines in sections}


def fill(template: str, placeholders: Iterator[str], **parts: str) -> str:
    """Returns SQL with the next placeholder in each `{}`, and a part, itself filled, in each `{name}`."""
    pieces = []
    for text, slot, _, _ in Formatter().parse(template):
        pieces.append(text)
        if slot is not None:
            pieces.append(fill(parts[slot], placeholders) if slot else next(placeholders))
    return "".join(pieces)
