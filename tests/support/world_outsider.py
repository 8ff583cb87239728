"""What producers, workers and operators can do and see. A schedule is called "job" unless named."""

import itertools
from abc import ABC, abstractmethod

from dueline.broker import topology
from dueline.broker.transport import Outgoing
from dueline.messages.codec import CONTENT_TYPES, Encoding, encode
from tests.support.world_broker import VirtualBroker
from tests.support.world_clock import at
from tests.support.world_records import Record, read_body

_REPLY_QUEUE = "outsider.replies"


class Outsider(ABC):
    def __init__(self, broker: VirtualBroker) -> None:
        self.broker = broker
        self._correlation_ids = map(str, itertools.count())

    @abstractmethod
    def settle(self) -> None:
        """Lets everything happen that takes no time."""

    def send(
        self, exchange: str, body, *, encoding: Encoding = "msgpack", reply: bool = True, **properties
    ) -> str:
        """Bytes go as they are. `properties` are AMQP's, such as `user_id`. Returns the correlation id."""
        correlation_id = next(self._correlation_ids)
        self.broker.publish(
            Outgoing(
                exchange,
                "",
                body if isinstance(body, bytes) else encode(body, encoding),
                CONTENT_TYPES[encoding],
                correlation_id=correlation_id,
                reply_to=_REPLY_QUEUE if reply else None,
                **properties,
            )
        )
        self.settle()
        return correlation_id

    def reply_message(self, correlation_id: str) -> Outgoing | None:
        replies = reversed(self.broker.queues[_REPLY_QUEUE].history)
        return next((reply for reply in replies if reply.correlation_id == correlation_id), None)

    def reply_to(self, correlation_id: str):
        """None while there is no reply."""
        message = self.reply_message(correlation_id)
        return message and read_body(message)

    def request(self, body, **options):
        """Sends a command or a list, and returns the whole reply."""
        return self.reply_to(self.send(topology.COMMANDS, body, **options))

    def report(self, body, **options):
        """Sends an event or a list, and returns the whole reply."""
        return self.reply_to(self.send(topology.EVENTS, body, **options))

    # Commands that must succeed.

    def command(self, kind: str, schedule: str | None = "job", **fields) -> Record:
        reply = self.request({"type": kind, "schedule": schedule, **fields})
        assert reply and reply.ok, reply
        return reply.result

    def put(self, schedule: str = "job", namespace: str | None = None, **definition) -> int:
        return self.command(
            "put_schedule", schedule, namespace=namespace, definition=definition
        ).conflict_token

    def trigger(self, schedule: str = "job", **fields) -> str:
        return self.command("trigger", schedule, **fields).run_id

    def backfill(self, first: float, last: float, schedule: str = "job", **fields) -> str:
        return self.command("backfill", schedule, **{"from": at(first), "to": at(last)}, **fields).backfill_id

    def describe(self, schedule: str = "job", **fields) -> Record:
        return self.command("describe", schedule, **fields)

    def listing(self, kind: str, schedule: str | None = None, **filters) -> list[Record]:
        """Every page."""
        items, page = [], None
        while True:
            result = self.command(kind, schedule, **{"limit": 1_000, "page": page, **filters})
            items += result["items"]
            if (page := result.next_page) is None:
                return items

    def runs(self, schedule: str | None = "job", **filters) -> list[Record]:
        """Oldest first."""
        return self.listing("list_runs", schedule, **filters)[::-1]

    def run(self, which: float | str, schedule: str | None = "job") -> Record:
        """By id, or the automatic run of a nominal time."""
        if isinstance(which, str):
            (found,) = (run for run in self.runs(None, namespace="*") if run.run_id == which)
        else:
            (found,) = (r for r in self.runs(schedule, since=at(which), until=at(which)) if not r.manual)
        return found

    def outcomes(self, schedule: str = "job") -> list[tuple[float, str]]:
        """Each row's nominal time and state, as "succeeded" or "skipped: overlap"."""
        return [
            (run.nominal_time, f"{run.state}: {run.reason}" if run.reason else run.state)
            for run in self.runs(schedule)
        ]

    # Events. `start` is a start, a run or a run's id; times are seconds since the origin.

    def event(self, kind: str, start: Record | str, **fields):
        about = (
            {"run_id": start} if isinstance(start, str) else {k: start[k] for k in ("run_id", "try_number")}
        )
        times = {key: at(fields[key]) for key in ("time", "start_time") if key in fields}
        return self.report({"type": kind, **about, **fields, **times})

    def claim(self, start: Record | str, claim: str = "first", **fields) -> bool | None:
        reply = self.event("started", start, claim=claim, **fields)
        return reply and reply.result.proceed

    def heartbeat(self, start: Record | str, **fields) -> bool | None:
        reply = self.event("heartbeat", start, **fields)
        return reply and reply.result.proceed

    def complete(self, start: Record | str, status: str = "succeeded", **fields):
        return self.event("completed", start, status=status, **fields)

    # What has been published, oldest first.

    def starts(self, schedule: str | None = None) -> list[Record]:
        return [start for start in map(read_body, self.broker.starts) if schedule in (None, start.schedule)]

    def last_start(self) -> Record:
        return read_body(self.broker.starts[-1])

    def take_starts(self, queue: str = "default") -> list[Record]:
        """Empties a work queue, as its workers would."""
        return [read_body(entry.message) for entry in self.broker.queues[topology.work_queue(queue)].take()]

    def controls(self) -> list[Record]:
        return [read_body(message) for message in self.broker.queues[topology.CONTROL].history]

    def notices(self, kind: str = "") -> list[Record]:
        """`kind` is the beginning of a routing key, such as "run.missed" or "sla"."""
        messages = self.broker.queues[topology.NOTICES].history
        return [read_body(message) for message in messages if message.routing_key.startswith(kind)]

    def dead_letters(self) -> list[Record]:
        return [
            Record(body=message.body, error=message.headers[topology.ERROR_HEADER])
            for message in self.broker.queues[topology.DEAD_QUEUE].history
        ]
