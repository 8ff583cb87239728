"""Writes TOML that is safe to print."""

from collections.abc import Iterator, Mapping

import tomli_w

_LARGEST_INTEGER = 2**63 - 1


def toml_text(document: Mapping[str, object]) -> str:
    """Returns TOML with the controls that steer a terminal escaped. They occur only in its strings."""
    return "\n".join(
        line if line.isprintable() else "".join(c if c.isprintable() else _escape(c) for c in line)
        for line in tomli_w.dumps(document).split("\n")
    )


def leaves_of(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(item)
    else:
        yield value


def is_beyond_toml(leaf: object) -> bool:
    """Returns whether TOML cannot carry a value that JSON can."""
    return leaf is None or (isinstance(leaf, int) and leaf > _LARGEST_INTEGER)


def _escape(character: str) -> str:
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
