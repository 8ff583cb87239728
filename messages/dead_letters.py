"""The requests and results of `dueline dead`, which works on the broker or asks a node over HTTP."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(ge=1)]


class DeadLetterRequest(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What to do with which letters. A misspelt or empty filter is refused, since it would widen a purge."""

    # `survey` counts by id, and gives no bodies.
    type: Literal["list", "survey", "replay", "purge"]
    ids: Annotated[list[str], Meta(min_length=1)] | None = None
    match: Annotated[str, Meta(min_length=1)] | None = None
    limit: Positive | None = None
    # The counts of a survey. What has arrived since is spared.
    among: dict[str, Positive] | None = None


class Letter(Struct, frozen=True):
    id: str
    origin: str | None
    error: str
    content_type: str | None
    body: bytes


class KeptLetter(Struct, frozen=True):
    id: str
    reason: str


class DeadLetterResult(Struct, kw_only=True):
    """What a request found or did. `count` is of the letters that were replayed or purged."""

    items: list[Letter] = []
    more: bool = False
    counts: dict[str, int] = {}
    count: int = 0
    kept: list[KeptLetter] = []
    has_other_consumer: bool = False


class DeadLetterReply(Struct, frozen=True):
    ok: Literal[True]
    result: DeadLetterResult
