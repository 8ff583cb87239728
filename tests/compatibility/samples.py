"""A sample of each stored record and of a batch of each kind of item, with every field set.

`python -m tests.compatibility.samples` adds the bytes of those that are new to golden.jsonl. Once a release
has written a line's bytes, that line is never changed or removed.
"""

import json
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import Struct, inspect
from msgspec.structs import replace

from dueline.messages.commands import Change
from dueline.messages.events import Event
from dueline.messages.internal import Expired, Item, Requested, decode_batch, encode_batch
from dueline.store import records

GOLDEN = Path(__file__).with_name("golden.jsonl")
_RECORD_DECODERS = {
    decode.__self__.type.__name__: decode.__self__
    for decode in vars(records).values()
    if isinstance(getattr(decode, "__self__", None), msgspec.msgpack.Decoder)
}


def encoded_samples():
    """By kind."""
    items = {kind.__name__: _sample_of(kind) for kind in get_args(Item)}
    for kind in get_args(Change | Event | Expired):
        items[f"Requested {kind.__name__}"] = replace(_sample_of(Requested), request=_sample_of(kind))
    return {
        **{kind: records.pack(_sample_of(decoder.type)) for kind, decoder in _RECORD_DECODERS.items()},
        **{f"batch of {name}": encode_batch(3, [item]) for name, item in items.items()},
    }


def decode(kind, body):
    if kind.startswith("batch of "):
        return decode_batch(body)
    return _RECORD_DECODERS[kind].decode(body)


def by_name(value, path=""):
    """Every leaf under its path of field names, so that two fields that swap places show."""
    if isinstance(value, Struct):
        value = msgspec.structs.asdict(value)
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: msgspec.to_builtins(value)}
    return {at: leaf for key, part in value.items() for at, leaf in by_name(part, f"{path}.{key}").items()}


def read_golden():
    return [json.loads(line) for line in GOLDEN.read_text().splitlines()] if GOLDEN.exists() else []


def _sample_of(kind):
    return _sample(inspect.type_info(kind), "", 0)


def _sample(kind, name, position):
    """A value depends only on its field's name and position, and so differs from its neighbours'."""
    match kind:
        case inspect.StructType():
            return kind.cls(**{f.name: _sample(f.type, f.name, at) for at, f in enumerate(kind.fields)})
        case inspect.Metadata():
            return _sample(kind.type, name, position)
        case inspect.UnionType():
            return _sample(kind.types[0], name, position)
        case inspect.LiteralType():
            return kind.values[position % len(kind.values)]
        case inspect.TupleType():
            return tuple(_sample(item, name, position) for item in kind.item_types)
        case inspect.CollectionType():
            return (_sample(kind.item_type, name, position),)
        case inspect.DictType():
            return {_sample(kind.key_type, "key", 0): _sample(kind.value_type, name, position)}
    return {
        inspect.AnyType: name,
        inspect.StrType: name,
        inspect.BytesType: name.encode(),
        inspect.BoolType: position % 2 == 0,
        inspect.IntType: position + 2,
        inspect.FloatType: position + 0.5,
    }[type(kind)]


if __name__ == "__main__":
    known = {(line["kind"], line["hex"]) for line in read_golden()}
    with GOLDEN.open("a") as file:
        for kind, body in encoded_samples().items():
            if (kind, body.hex()) not in known:
                line = {"kind": kind, "hex": body.hex(), "fields": by_name(decode(kind, body))}
                print(json.dumps(line), file=file)
                print(f"added {kind}")
