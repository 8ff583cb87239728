"""What jobs send to `dueline.logs`, and what readers of a log get back."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from .field_types import Id, Time
from .names import DEFAULT_NAMESPACE
from .states import State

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


# Output; bytes over a limit; bytes that have not arrived; where another execution of the try begins.
PartKind = Literal["text", "cut", "missing", "repeat"]


class LogPart(Struct, frozen=True):
    """`size` bytes of a log. Unless `kind` is "text", `text` is a line that stands in for them."""

    kind: PartKind
    offset: int
    size: int
    text: str


class LogPage(Struct, frozen=True, kw_only=True):
    """Consecutive parts of one try's log. The text is as the job wrote it, control characters included."""

    run_id: str
    try_number: int
    # The run's tries that have a log.
    tries: list[int]
    # The run's. It is null if the ledger no longer has the run.
    state: State | None
    parts: list[LogPart]
    # Goes on from here, now or later.
    next_page: str
    # The next page can be read at once.
    more: bool
    # No further output is expected.
    complete: bool
    # If the output is a step's, its name. `run_id` and `state` are then that step's too.
    step: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)
