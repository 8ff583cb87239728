"""Defines what a start remembers of its wait for upstreams, and what it asks about them.

Only append to an `array_like` struct.
"""

from collections.abc import Mapping, Set

from msgspec import Struct

from ...messages.definition import Upstream


class Progress(Struct, frozen=True, array_like=True, gc=False):
    """How far a start has got with one upstream. With neither flag set, there is more to read."""

    key: str
    # The upstream's revision and count of manual starts. An edit or a rerun can undo what was read before.
    version: tuple[int, int] = (0, 0)
    # The needed times up to this one have succeeded, or have been listed as missing.
    read_until: int | None = None
    is_done: bool = False
    is_blocked: bool = False
    # The first needed time that has not succeeded. None if the upstream has no due time to match.
    gap: int | None = None


class UpstreamWait(Struct, frozen=True, array_like=True, gc=False):
    """A start's wait for its upstreams. It has no `progress` once the start has passed them."""

    definition_revision: int = 0
    progress: tuple[Progress, ...] = ()
    # How long after its actual time the wait began, if that was notable.
    late_seconds: float = 0.0
    # After an outage: until when the wait may go on for an upstream that is catching up, and how far it does.
    grace_until: float = 0.0
    extended_until: float = 0.0
    timeout_seconds: float = 0.0
    cleared_time: float = 0.0
    # The time-out has passed, and the start goes without these due times of its upstreams.
    has_timed_out: bool = False
    missing: tuple[tuple[str, int | None], ...] = ()


class Question(Struct, frozen=True, cache_hash=True):
    """Asks how far one upstream has got with what a start needs. Starts that ask the same share an answer."""

    link: Upstream
    time: int
    previous: int | None
    progress: Progress
    is_backfill: bool = False
    # The dependant, if an edit may have made its previous due time another than `previous`.
    edited_key: str | None = None
    # Above 0, it passes over what is missing, and lists this many of those times.
    most_missing: int = 0
    wants_root: bool = False


class Finding(Struct, frozen=True):
    """The answer to a question."""

    progress: Progress
    cleared_time: float = 0.0  # when the last of the successes that were read ended
    missing: tuple[int | None, ...] = ()
    # When the run of the gap was first sent: infinite if it is still to be, and 0 if it will not be.
    gap_sent_time: float = 0.0
    # If that run is held by upstreams too, or was missed for them, the id at the end of that chain.
    root: str | None = None


class UpstreamEvidence(Struct, frozen=True):
    """What a transition knows of other schedules."""

    # By dependant: the upstreams' due times whose runs have changed. None if any may have.
    news: Mapping[str, Set[tuple[str, int]] | None] = {}
    findings: Mapping[Question, Finding] = {}
    # By upstream: every event that was sent before this time is in the findings.
    applied_until: Mapping[str, float] = {}
