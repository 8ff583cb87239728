"""Lists what a node must know to read a store and its queues. As a script, it prints that for any release."""

import json
from typing import get_args

from msgspec import inspect, msgpack

from dueline.messages.commands import Change
from dueline.messages.definition import Definition
from dueline.messages.internal import Batch
from dueline.store import records


def known_words():
    """Returns pairs of a place and a word: tags, listed values, and the keys of definitions and commands."""
    owners = [getattr(value, "__self__", None) for value in vars(records).values()]
    stored = [owner.type for owner in owners if isinstance(owner, msgpack.Decoder)]
    roots = [(kind, False) for kind in (*stored, Batch)] + [
        (k, True) for k in (Definition, *get_args(Change))
    ]
    return {word for kind, has_keys in roots for word in _words(inspect.type_info(kind), "", has_keys)}


def _words(kind, place, has_keys):
    match kind:
        case inspect.LiteralType():
            yield from ((place, value) for value in kind.values)
        case inspect.StructType():
            if kind.tag is not None:
                yield place, kind.tag
            for field in kind.fields:
                if has_keys:
                    yield kind.cls.__name__, field.encode_name
                yield from _words(field.type, f"{kind.cls.__name__}.{field.name}", has_keys)
        case _:
            parts = [getattr(kind, name, None) for name in ("type", "item_type", "key_type", "value_type")]
            for part in (*filter(None, parts), *getattr(kind, "types", ()), *getattr(kind, "item_types", ())):
                yield from _words(part, place, has_keys)


if __name__ == "__main__":
    print(json.dumps(sorted(known_words())))
