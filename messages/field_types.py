"""Kinds of field whose form on the wire differs from their form inside Dueline, or that have a bound."""

from typing import Annotated

from msgspec import Meta

from .limits import MAX_ID_BYTES, MAX_TEXT_CHARACTERS

# On the wire: RFC 3339, a msgpack timestamp or Unix seconds.
Time = Annotated[float, Meta(title="Time")]
# The same, but it stays text when it has no offset, until the schedule's zone is known.
ZonedTime = Annotated[float | str, Meta(title="Time")]
# On the wire: any value. Inside: that value, packed.
Value = Annotated[bytes, Meta(title="Value")]

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES)]
Note = Annotated[str, Meta(max_length=MAX_TEXT_CHARACTERS)]
