"""Dueline's session with its hand-written frames replaced by calls of aio-pika, to measure what they save.

It is only as complete as a healthy broker needs: it has none of the real session's handling of faults.
As a script it is the `dueline` command, after two arguments that say what publishes and what consumes.
"""

import asyncio
import functools
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, Literal, cast

import aio_pika
import aiormq
from aio_pika.abc import AbstractChannel, AbstractExchange, AbstractIncomingMessage
from yarl import URL

from dueline.broker.amqp import session
from dueline.broker.transport import Delivery, Outgoing, Receipt, Subscription

# aiormq is the layer under aio-pika, which hands out its channels. It is the library at its quickest.
Client = Literal["frames", "aiormq", "aio-pika"]

_CONSUMER_TAG = "dueline"


class LibrarySession(session.AmqpSession):
    def __init__(self, url: URL, name: str, publisher: Client, consumer: Client) -> None:
        super().__init__(url, name)
        self._url, self._publisher, self._consumer = url, publisher, consumer
        self._routes: dict[tuple[str, str], tuple[AbstractChannel, AbstractExchange]] = {}
        self._exclusive_queues: set[str] = set()

    async def open(self) -> None:
        await super().open()
        self._outward = await aio_pika.connect(self._url)
        self._inward = await aio_pika.connect(self._url)

    async def close(self) -> None:
        await self._outward.close()
        await self._inward.close()
        await super().close()

    async def declare_exclusive_queue(self, name: str) -> None:
        self._exclusive_queues.add(name)
        await super().declare_exclusive_queue(name)

    async def publish(self, messages: Sequence[Outgoing], timeout_seconds: float) -> list[Receipt]:
        """Has the whole batch in flight at once, on a channel for each destination, as the frames do."""
        if self._publisher == "frames":
            return await super().publish(messages, timeout_seconds)
        for destination in {(m.exchange, m.routing_key) for m in messages} - self._routes.keys():
            channel = await self._outward.channel(publisher_confirms=True, on_return_raises=True)
            exchange = await channel.get_exchange(destination[0], ensure=False)
            self._routes.setdefault(destination, (channel, exchange))
        async with asyncio.timeout(timeout_seconds):
            return await asyncio.gather(*map(self._publish_one, messages))

    async def subscribe(self, queue: str, receive: Callable[[Delivery], None], prefetch: int) -> Subscription:
        # Only the connection that declared an exclusive queue may read it. Those carry a few lists.
        if self._consumer == "frames" or queue in self._exclusive_queues:
            return await super().subscribe(queue, receive, prefetch)
        subscription = _Subscription(await self._inward.channel(publisher_confirms=False), queue, receive)
        await subscription.start(self._consumer, prefetch)
        return subscription

    async def _publish_one(self, message: Outgoing) -> Receipt:
        channel, exchange = self._routes[message.exchange, message.routing_key]
        properties: dict[str, Any] = {
            "content_type": message.content_type,
            "headers": message.headers,
            "delivery_mode": 2,
            "priority": message.priority,
            "correlation_id": message.correlation_id,
            "reply_to": message.reply_to,
            "message_id": message.message_id,
        }
        try:
            if self._publisher == "aio-pika":
                built = aio_pika.Message(message.body, type=message.type, **properties)
                await exchange.publish(built, message.routing_key, mandatory=message.mandatory)
            else:
                underlay = cast(aiormq.Channel, await channel.get_underlay_channel())
                await underlay.basic_publish(
                    message.body,
                    exchange=message.exchange,
                    routing_key=message.routing_key,
                    properties=aiormq.spec.Basic.Properties(message_type=message.type, **properties),
                    mandatory=message.mandatory,
                    wait=False,
                )
        except aiormq.exceptions.PublishError:
            return Receipt("unroutable", time.time())
        return Receipt("confirmed", time.time())


class _Subscription:
    def __init__(self, channel: AbstractChannel, queue: str, receive: Callable[[Delivery], None]) -> None:
        self._channel, self._queue, self._receive = channel, queue, receive
        self._unacknowledged: dict[int, None] = {}
        self._acking: set[asyncio.Task[None]] = set()
        self._sending = asyncio.Lock()

    async def start(self, client: Client, prefetch: int) -> None:
        await self._channel.set_qos(prefetch_count=prefetch)
        self._underlay = await self._channel.get_underlay_channel()
        if client == "aio-pika":
            queue = await self._channel.get_queue(self._queue, ensure=False)
            await queue.consume(self._on_aio_pika_message, consumer_tag=_CONSUMER_TAG)
        else:
            await self._underlay.basic_consume(self._queue, self._on_message, consumer_tag=_CONSUMER_TAG)

    def ack(self, tags: Iterable[int]) -> None:
        """Acknowledges the oldest deliveries in one frame, as the frames do."""
        chosen = {tag for tag in tags if tag in self._unacknowledged}
        oldest = list(takewhile(chosen.__contains__, self._unacknowledged))
        for tag in chosen:
            del self._unacknowledged[tag]
        task = asyncio.create_task(self._send_acks(oldest, sorted(chosen.difference(oldest))))
        self._acking.add(task)
        task.add_done_callback(self._acking.discard)

    async def pause(self) -> None:
        await asyncio.gather(*self._acking)
        await self._underlay.basic_cancel(_CONSUMER_TAG)

    async def close(self) -> None:
        await self.pause()
        await self._channel.close()

    async def _send_acks(self, oldest: list[int], others: list[int]) -> None:
        # If a later call's frame covered a tag that is still to be sent, the broker would close the channel.
        async with self._sending:
            if oldest:
                await self._underlay.basic_ack(oldest[-1], multiple=True, wait=False)
            for tag in others:
                await self._underlay.basic_ack(tag, wait=False)

    async def _on_aio_pika_message(self, message: AbstractIncomingMessage) -> None:
        self._deliver(message.body, message.delivery_tag or 0, message.type, message)

    async def _on_message(self, message: aiormq.abc.DeliveredMessage) -> None:
        properties = message.header.properties
        self._deliver(message.body, message.delivery_tag or 0, properties.message_type, properties)

    def _deliver(self, body: bytes, tag: int, kind: str | None, properties: Any) -> None:
        self._unacknowledged[tag] = None
        self._receive(
            Delivery(
                self._queue,
                body,
                self,
                tag,
                properties.content_type,
                kind,
                properties.correlation_id,
                properties.reply_to,
                properties.headers,
                message_id=properties.message_id,
            )
        )


def use_clients(publisher: Client, consumer: Client) -> None:
    """Makes every later `AmqpTransport.connect` of this process give a session with these two."""
    vars(session)["AmqpSession"] = functools.partial(LibrarySession, publisher=publisher, consumer=consumer)


if __name__ == "__main__":
    from dueline.cli.__main__ import main

    use_clients(cast(Client, sys.argv.pop(1)), cast(Client, sys.argv.pop(1)))
    main()
