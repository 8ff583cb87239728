"""What an earlier release stored or queued still opens, and so does what the next one will."""

import msgspec
import pytest
from msgspec import Struct

from dueline.store.records import pack_run, unpack_run
from tests.compatibility.samples import by_name, decode, encoded_samples, read_golden

GOLDEN = read_golden()
SAMPLES = encoded_samples()


def test_every_kind_has_golden_bytes():
    assert set(SAMPLES) <= {line["kind"] for line in GOLDEN}, "run: python -m tests.compatibility.samples"


@pytest.mark.parametrize("line", GOLDEN, ids=[line["kind"] for line in GOLDEN])
def test_golden_bytes_keep_their_meaning(line):
    fields = by_name(decode(line["kind"], bytes.fromhex(line["hex"])))
    assert {path: fields.get(path, "no such field") for path in line["fields"]} == line["fields"]


@pytest.mark.parametrize("line", [line for line in GOLDEN if line["kind"] == "Run"])
def test_a_flat_row_becomes_a_run_and_its_try_and_is_written_back_the_same(line):
    body = bytes.fromhex(line["hex"])
    run = unpack_run(body)
    fields = {
        path.replace(".current_try.number", ".try_number").removeprefix(".current_try"): value
        for path, value in by_name(run).items()
    }
    assert {path: fields[path] for path in line["fields"]} == line["fields"]
    written = msgspec.msgpack.decode(body)
    assert msgspec.msgpack.decode(pack_run(run))[: len(written)] == written


def with_one_more_field(value):
    """As the next release might write it: every struct, at any depth, has gained a field."""
    if isinstance(value, Struct):
        config = value.__struct_config__
        fields = {} if config.tag is None else {config.tag_field: config.tag}
        for field in msgspec.structs.fields(value):
            fields[field.encode_name] = with_one_more_field(getattr(value, field.name))
        fields["added_later"] = {"any": ["shape"]}
        return list(fields.values()) if config.array_like else fields
    if isinstance(value, list | tuple):
        return [with_one_more_field(item) for item in value]
    if isinstance(value, dict):
        return {key: with_one_more_field(item) for key, item in value.items()}
    return value


@pytest.mark.parametrize("kind", SAMPLES)
def test_extra_trailing_fields_are_ignored(kind):
    value = decode(kind, SAMPLES[kind])
    assert decode(kind, msgspec.msgpack.encode(with_one_more_field(value))) == value
