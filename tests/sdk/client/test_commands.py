from datetime import timedelta

import msgpack
import pytest

from dueline.messages.errors import Refusal
from dueline.sdk.client.commands import command_body


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"every": 60, "task": "é", "claims": True, "jitter": 0.5},) * 2,
        ({"every": timedelta(minutes=1), "task": None}, {"every": 60.0}),
        ({"every": 60, "input": "text"},) * 2,
    ],
)
def test_a_definition_goes_as_plain_values(given, sent):
    body = command_body({"type": "put_schedule", "definition": given})
    assert msgpack.unpackb(body) == {"type": "put_schedule", "definition": sent}


@pytest.mark.parametrize(
    ("key", "value"),
    [("every", 2**70), ("task", "\udcff"), ("description", "x" * 5_000_000), ("input", "x" * 300_000)],
    ids=lambda value: str(value)[:11].encode(errors="replace").decode(),
)
def test_text_or_a_number_that_the_wire_cannot_carry_is_refused_by_its_key(key, value):
    with pytest.raises(Refusal, match=f"^{key}: "):
        command_body({"type": "put_schedule", "definition": {key: value}})
