"""What actors send each other. Queues keep these across an upgrade, so fields are only ever appended."""

from collections.abc import Sequence
from typing import Any, final

import msgspec
from msgspec import Struct

from .codec import Encoding
from .commands import Change
from .definition import Definition
from .errors import Refusal
from .events import Event, RunEvent
from .starts import Control
from .states import BackfillScope, Reason

VERSION = 1
# The AMQP `type` that tells a batch from an outsider's message.
BATCH_TYPE = "dueline.batch"


class Ticket(Struct, frozen=True, array_like=True, gc=False):
    """Says where the answer to one item of a request goes."""

    queue: str
    pending_id: str
    position: int


@final
class Expired(RunEvent, frozen=True, kw_only=True, tag="expired"):
    """A Celery worker has discarded the try unrun, because it came too late."""


class Requested(Struct, frozen=True, array_like=True, tag="requested", gc=False):
    """A checked command or event. Nobody waits for the answer unless it has a ticket."""

    key: str
    request: Change | Event | Expired
    ticket: Ticket | None = None
    definition: Definition | None = None
    # A command without a ticket, as it came, for the dead-letter queue should it be refused.
    original: tuple[Encoding, bytes] | None = None
    # Who sent a command, if that is known.
    by: str | None = None
    # It is a copy of a claim whose reply was still held up at the copy's `time`, and grants nothing itself.
    is_renewal: bool = False


class Answer(Struct, frozen=True, array_like=True, tag="answer", gc=False):
    """The invoker's reply to the item that a ticket names."""

    pending_id: str
    position: int
    reply: dict[str, Any]


class DueTime(Struct, frozen=True, array_like=True, gc=False):
    nominal_time: int
    actual_time: float
    previous_nominal_time: int | None


class DroppedTimes(Struct, frozen=True, array_like=True):
    """Consecutive due times that will not run, all for one reason."""

    reason: Reason
    first: DueTime
    last_nominal_time: int
    count: int


class Due(Struct, frozen=True, array_like=True, tag="due", gc=False):
    """The due times after `from_cursor`, up to `cursor`, as seen at `time`."""

    key: str
    revision: int
    from_cursor: int
    cursor: int
    next_time: float | None
    time: float
    starts: list[DueTime]
    dropped: list[DroppedTimes]


class BackfillWanted(Struct, frozen=True, array_like=True, tag="backfill_wanted"):
    """Asks the generator for up to `room` of a backfill's times after `cursor`."""

    key: str
    suffix: str
    definition_revision: int
    cursor: int
    until: int
    room: int
    only: BackfillScope


class BackfillTimes(Struct, frozen=True, array_like=True, tag="backfill_times"):
    """The generator's answer: a backfill's times after `from_cursor`, up to `cursor`."""

    key: str
    suffix: str
    from_cursor: int
    cursor: int
    finished: bool
    starts: list[DueTime]


class Changed(Struct, frozen=True, array_like=True, tag="changed", gc=False):
    """Tells the generator or the SLA monitor to read one schedule again, or with no key the whole shard."""

    key: str | None = None


class WindowsChanged(Struct, frozen=True, array_like=True, tag="windows_changed"):
    """Tells an invoker to read the windows again, and how far the shards obey them."""


class WatchUpstream(Struct, frozen=True, array_like=True, tag="watch_upstream"):
    """Asks a schedule's invoker for news of it, on behalf of the dependants on another shard."""

    key: str
    shard: int
    # It also asks to be told once every event from before this time has been applied.
    proof_time: float | None = None


class UpstreamChanged(Struct, frozen=True, array_like=True, tag="upstream_changed"):
    """Tells a shard that these due times of an upstream may have been settled, or with None that any may."""

    key: str
    times: tuple[int, ...] | None = None
    applied_until: float = 0.0  # the store has every event that was sent before this time


class PoolChanged(Struct, frozen=True, array_like=True, tag="pool_changed", gc=False):
    """Tells a pool's owner to read its waiters again, and these runs."""

    pool: str  # a key
    run_ids: list[str]


class PoolGranted(Struct, frozen=True, array_like=True, tag="pool_granted", gc=False):
    """Says that a pool has granted a run's request. It counts only if the store has the grant too."""

    key: str
    run_id: str
    pool: str
    number: int
    time: float
    is_paced: bool


class QueueQuestion(Struct, frozen=True, array_like=True, tag="queue_question"):
    """Asks the executor how many starts wait in a work queue, for a pool that has a rate."""

    pool: str
    queue: str
    workers_own_queue: bool
    time: float


class QueueAnswer(Struct, frozen=True, array_like=True, tag="queue_answer"):
    pool: str
    queue: str
    asked_time: float
    length: int


class FollowRerun(Struct, frozen=True, array_like=True, tag="follow_rerun"):
    """Tells a dependant to run these due times again, after the rerun of an upstream."""

    key: str
    rerun_id: str
    times: tuple[int, ...]
    number: int
    by: str | None


class Retire(Struct, frozen=True, array_like=True, tag="retire"):
    """Says that the janitor has found this schedule finished and idle. The invoker decides."""

    key: str


class StartOrder(Struct, frozen=True, array_like=True, tag="start_order", gc=False):
    """Tells the executor to publish a start."""

    key: str
    run_id: str
    try_number: int
    attempt: int
    queue: str
    encoding: Encoding
    body: bytes
    backfill: bool
    # By then the invoker has ordered the start again or given it up.
    not_after: float
    # A start that is already queued: publish it again only if its queue is empty, and report nothing.
    if_queue_empty: bool = False
    # With these, the body is a Celery task and the queue is Celery's own.
    celery_headers: dict[str, str | bool | int] | None = None
    # No slot, pool or other start waits for its confirm.
    confirm_can_wait: bool = False


class ControlOrder(Struct, frozen=True, array_like=True, tag="control_order"):
    queue: str
    encoding: Encoding
    control: Control
    to_celery: bool = False


class Published(Struct, frozen=True, array_like=True, tag="published", gc=False):
    """The broker's answer to a start order: confirmed, unless there is an error."""

    key: str
    run_id: str
    try_number: int
    attempt: int
    time: float
    error: str | None = None
    can_wait: bool = False


class Stamp(Struct, frozen=True, array_like=True):
    """Says which node took a marker, and from which queue."""

    node: str
    session: str
    queue: str
    is_celery_in_use: bool


class Marker(Struct, frozen=True, array_like=True, tag="marker"):
    """A barrier sends it through a queue that outsiders write to. It returns behind what its node held."""

    time: float
    # It goes on from the invoker to the SLA monitor, once what came before it is in the store.
    for_monitor: bool = False
    wants_stamp: bool = False
    stamp: Stamp | None = None


Item = (
    Requested
    | Answer
    | Due
    | BackfillWanted
    | BackfillTimes
    | Changed
    | Retire
    | FollowRerun
    | StartOrder
    | ControlOrder
    | Published
    | Marker
    | PoolChanged
    | PoolGranted
    | QueueQuestion
    | QueueAnswer
    | WindowsChanged
    | WatchUpstream
    | UpstreamChanged
)


class Batch(Struct, frozen=True, array_like=True):
    version: int
    shard: int
    items: Sequence[Item]


_decoder = msgspec.msgpack.Decoder(Batch)


def encode_batch(shard: int, items: Sequence[Item]) -> bytes:
    return msgspec.msgpack.encode(Batch(VERSION, shard, items))


def decode_batch(body: bytes) -> Batch:
    try:
        batch = _decoder.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Refusal(f"body: is not a batch that Dueline's actors exchange: {error}") from None
    if batch.version > VERSION + 1:
        raise Refusal(f"body: is a batch of version {batch.version}, and this node reads up to {VERSION + 1}")
    return batch
