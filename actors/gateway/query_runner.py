"""Runs the gateway's queries in the background, a slice of each message at a time, in bounded memory."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import structlog
from msgspec import Raw

from ...broker.transport import BrokerError
from ...messages.access_commands import AccessRequest
from ...messages.codec import Encoding, encode
from ...messages.commands import Doctor, Query, ReadLog, SlaReport
from ...messages.errors import Refusal
from ...messages.identities import Principal
from ...messages.replies import failure, success
from ...rules.runs.effects import Reply
from ...store.database import StoreError
from ..runtime.background import Pool, RunInBackground
from ..runtime.ingress import MAX_REPLY_BYTES, TOO_LARGE, PendingRequest
from .fair_queue import FairQueue

log = structlog.get_logger()

Request = Query | AccessRequest
AnswerQuery = Callable[[Request, Principal, float], object]

_MIB = 1024 * 1024
# A slice ends with the query that reaches one of these.
_SLICE_QUERIES = 100
_SLICE_BYTES = _MIB
_SLICE_SECONDS = 0.05
_MAX_SLICES: dict[Pool, int] = {"small_queries": 4, "bulk_queries": 1, "reports": 1, "log_reads": 2}
_SMALL_QUERY_COUNT = 16
_MAX_SHARERS = 16
_STALL_SECONDS = 5.0
# A lone query is usually answered within this, and waiting for it takes less time than another turn.
_LONE_QUERY_SECONDS = 0.002

# What waiting messages may take up. The last quarter is kept for small ones.
_MAX_REQUEST_BYTES = 48 * _MIB
_SMALL_REQUEST_BYTES = 16 * 1024
_BYTES_A_MESSAGE = 3_000
_BYTES_AN_ITEM = 400
# What unfinished replies may take up before bulk lists pause, and small ones at twice this.
_MAX_HELD_BYTES = 16 * _MIB
_MAX_UNSENT_BYTES = 16 * _MIB
# A list whose reply cannot fit is read this far in search of small items.
_MAX_READ_BYTES = 2 * MAX_REPLY_BYTES


class _Job:
    """Tracks the queries of one message."""

    def __init__(self, pending: PendingRequest, query_count: int, request_bytes: int) -> None:
        self.pending = pending
        self.client = pending.delivery.reply_to or ""
        self.request_bytes = request_bytes
        self.is_small = query_count <= _SMALL_QUERY_COUNT
        self.unanswered_count = query_count
        # Those of the present phase. Each stays until its slice has ended.
        self.queries: deque[tuple[int, Request]] = deque()
        self.held_bytes = 0
        self.read_bytes = 0

    @property
    def pool(self) -> Pool:
        if _is_report(self.queries[0][1]):
            return "reports"
        if isinstance(self.queries[0][1], ReadLog):
            return "log_reads"
        return "small_queries" if self.is_small and self.read_bytes < _SLICE_BYTES else "bulk_queries"


class _Slice(NamedTuple):
    pool: Pool
    jobs: list[_Job]
    replies: list[Raw]


class QueryRunner:
    """Writes each query's reply into its request. Only the gateway's thread may call it."""

    def __init__(self, answer_query: AnswerQuery, run_in_background: RunInBackground) -> None:
        self._answer_query = answer_query
        self._run_in_background = run_in_background
        self._jobs: dict[str, _Job] = {}  # oldest first
        self._ready = {pool: FairQueue[_Job]() for pool in _MAX_SLICES}
        self._paused: dict[str, _Job] = {}
        self._running = Counter[Pool]()
        self._finished: deque[_Slice] = deque()
        self._request_bytes = 0
        self._held_bytes = 0
        # The size of the replies that the broker has not confirmed yet. The gateway keeps it current.
        self.unsent_bytes = 0
        self._progress_times = dict.fromkeys(_MAX_SLICES, -math.inf)
        self._small_slice_time = math.inf

    def is_stalled(self, now: float) -> bool:
        """Says whether even small queries have stopped getting through, as when the store hangs."""
        is_full = self._running["small_queries"] == _MAX_SLICES["small_queries"]
        return is_full and now >= self._small_slice_time + _STALL_SECONDS

    def admit(self, pending: PendingRequest, query_count: int) -> bool:
        """Takes on a message's queries, unless too many are waiting."""
        size = _BYTES_A_MESSAGE + _BYTES_AN_ITEM * len(pending.replies) + 2 * len(pending.delivery.body)
        limit = _MAX_REQUEST_BYTES if size <= _SMALL_REQUEST_BYTES else _MAX_REQUEST_BYTES * 3 // 4
        if self._request_bytes + size > limit:
            return False
        self._request_bytes += size
        self._jobs[pending.name] = _Job(pending, query_count, size)
        return True

    def ask(self, pending: PendingRequest, position: int, query: Request) -> None:
        job = self._jobs[pending.name]
        pending.awaited.add(position)
        job.queries.append((position, query))
        if len(job.queries) == 1:
            self._make_ready(job)

    def abandon(self, pending: PendingRequest, reply: Reply) -> None:
        """Gives `reply` to the queries that have been asked and not answered."""
        if job := self._jobs.get(pending.name):
            self._withdraw(job)
            self._answer_rest(job, reply)

    def forget(self, pending: PendingRequest) -> None:
        if job := self._jobs.pop(pending.name, None):
            self._withdraw(job)
            job.queries.clear()
            self._request_bytes -= job.request_bytes
            self._release(job, job.held_bytes)

    def progress_time(self, pending: PendingRequest) -> float:
        """Returns when a slice last ended among those that the message's queries wait behind."""
        job = self._jobs.get(pending.name)
        if job is None or not job.queries:
            return -math.inf
        if pending.name in self._paused:
            return max(self._progress_times.values())
        return self._progress_times[job.pool]

    def advance(self, now: float) -> Iterator[PendingRequest]:
        """Takes in the slices that have ended, yields their requests, and begins others."""
        while True:
            while self._finished:
                pool, jobs, replies = self._finished.popleft()
                self._running[pool] -= 1
                self._progress_times[pool] = now
                for job in jobs:
                    if job.queries:
                        self._record(job, replies)
                        yield job.pending
            if not self._begin_slices(now):
                return

    def _make_ready(self, job: _Job) -> None:
        self._ready[job.pool].add(job.client, job.pending.name, job)

    def _withdraw(self, job: _Job) -> None:
        self._paused.pop(job.pending.name, None)
        for ready in self._ready.values():
            ready.discard(job.client, job.pending.name)

    def _release(self, job: _Job, size: int) -> None:
        job.held_bytes -= size
        self._held_bytes -= size
        paused, self._paused = self._paused, {}
        for other in paused.values():
            self._make_ready(other)

    def _has_room(self, job: _Job) -> bool:
        """Says whether a job may add to the replies in memory.

        A reply that this slice completes is sent at once, and the oldest message must always get on.
        """
        limit = _MAX_HELD_BYTES * (2 if job.is_small else 1)
        is_oldest = job is next(iter(self._jobs.values()))
        return self._held_bytes < limit or job.unanswered_count == 1 or is_oldest

    def _begin_slices(self, now: float) -> bool:
        has_begun = False
        for pool, ready in self._ready.items():
            while ready and self._running[pool] < _MAX_SLICES[pool] and self.unsent_bytes < _MAX_UNSENT_BYTES:
                job = ready.pop()
                if self._has_room(job):
                    self._begin(pool, job, now)
                    has_begun = True
                else:
                    self._paused[job.pending.name] = job
        return has_begun

    def _begin(self, pool: Pool, job: _Job, now: float) -> None:
        jobs, encoding, sender = [job], job.pending.encoding, job.pending.sender
        queries = [query for _, query in islice(job.queries, 1 if pool == "reports" else _SLICE_QUERIES)]
        if pool == "reports":
            # Those who have asked the same while they waited share one answer.
            alike = (
                other
                for other in self._ready[pool]
                if other.queries[0][1] == queries[0]
                and other.pending.encoding == encoding
                and other.pending.sender.holdings == sender.holdings
                and self._has_room(other)
            )
            jobs += list(islice(alike, _MAX_SHARERS))
            for other in jobs[1:]:
                self._withdraw(other)
        self._running[pool] += 1
        if pool == "small_queries":
            self._small_slice_time = now
        is_lone = pool == "small_queries" and len(self._jobs) == job.unanswered_count == 1
        self._run_in_background(
            pool,
            lambda: self._finished.append(_Slice(pool, jobs, self._run(queries, encoding, sender, now))),
            _LONE_QUERY_SECONDS if is_lone else 0.0,
        )

    def _record(self, job: _Job, replies: Sequence[Raw]) -> None:
        pending = job.pending
        for reply in replies:
            position, _ = job.queries.popleft()
            pending.awaited.remove(position)
            pending.replies[position] = reply
        size = sum(map(len, replies))
        job.unanswered_count -= len(replies)
        job.read_bytes += size
        job.held_bytes += size
        self._held_bytes += size
        if job.read_bytes > MAX_REPLY_BYTES:
            pending.drop_large_replies()
            kept = sum(len(reply) for reply in pending.replies if isinstance(reply, Raw))
            self._release(job, job.held_bytes - kept)
        if job.read_bytes > _MAX_READ_BYTES:
            self._answer_rest(job, TOO_LARGE)
        if job.queries:
            self._make_ready(job)

    def _answer_rest(self, job: _Job, reply: Reply) -> None:
        for position, _ in job.queries:
            job.pending.awaited.remove(position)
            job.pending.replies[position] = reply
        job.unanswered_count -= len(job.queries)
        job.queries.clear()

    # These two run in the background.

    def _run(
        self, queries: Sequence[Request], encoding: Encoding, sender: Principal, now: float
    ) -> list[Raw]:
        replies: list[Raw] = []
        size, end = 0, time.monotonic() + _SLICE_SECONDS
        for query in queries:
            if replies and (size >= _SLICE_BYTES or time.monotonic() >= end or _is_report(query)):
                break
            replies.append(Raw(self._reply_to(query, encoding, sender, now)))
            size += len(replies[-1])
        return replies

    def _reply_to(self, query: Request, encoding: Encoding, sender: Principal, now: float) -> bytes:
        try:
            return encode(success(self._answer_query(query, sender, now)), encoding)
        except Refusal as refusal:
            reply = failure(refusal.code, _encodable(str(refusal)))
        except (StoreError, BrokerError) as error:
            reply = failure("unavailable", _encodable(str(error)))
        except Exception as error:
            log.error("query_failed", exc_info=error)  # no supervisor watches this thread
            reply = failure("unavailable", f"the query failed: {error!a}; the node's log has more")
        return encode(reply, encoding)


def _is_report(query: Request) -> bool:
    """Says whether one such query may take seconds."""
    return isinstance(query, Doctor | SlaReport)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
