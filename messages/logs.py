"""What jobs send to `dueline.logs`."""

from typing import Annotated

from msgspec import Meta, Struct

from .field_types import Id, Time
from .names import DEFAULT_NAMESPACE

MAX_CHUNK_BYTES = 256 * 1024
# What a node keeps of one try unless it is told otherwise: half from the beginning, and half from the end.
DEFAULT_LOG_BYTES = 10 * 1024 * 1024

# JavaScript counts exactly up to this.
ByteCount = Annotated[int, Meta(ge=0, le=2**53)]


class LogChunk(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", tag="log"):
    """A piece of one try's output. Chunks may be repeated, overlap, and arrive in any order."""

    run_id: Id | None = None
    # For a `watch` schedule, these two and `start_time` stand in for `run_id`.
    namespace: str = DEFAULT_NAMESPACE
    schedule: str | None = None
    try_number: Annotated[int, Meta(ge=1, lt=2**31)] = 1
    # When the job began. It is the same in every chunk, and tells two executions of one try apart.
    start_time: Time | None = None
    # How many bytes of output come before `text`, in UTF-8, with those that were skipped.
    offset: ByteCount
    text: str = ""
    # How many bytes just before `offset` the sender has dropped.
    skipped: ByteCount = 0
    # No output follows this chunk.
    end: bool = False
