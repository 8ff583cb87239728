"""A supervisor with real threads, on the in-process transport."""

import asyncio
import contextlib
import functools
import math
import threading
from types import SimpleNamespace

import pytest

from dueline.actors.metrics import Metrics
from dueline.actors.runtime.handler import Deposed, Send, ShardGained
from dueline.actors.runtime.publisher import Publisher
from dueline.actors.runtime.supervisor import Supervisor
from dueline.broker import topology
from dueline.broker.memory import MemoryTransport
from dueline.broker.transport import Delivery, Outgoing
from dueline.store.database import StoreError
from dueline.store.shard.writes import Fence


class Echo:
    """Forwards each body to the queue "out", unless `check` raises."""

    def __init__(self, check):
        self._check = check
        self.arrivals = []
        self.threads = set()

    def wake_time(self):
        return math.inf

    def take_turn(self, arrivals, now):
        self.arrivals += arrivals
        self.threads.add(threading.get_ident())
        deliveries = [arrival for arrival in arrivals if isinstance(arrival, Delivery)]
        effects = [effect for delivery in deliveries if (effect := self._check(delivery.body))]
        return [*effects, Send([Outgoing("", "out", delivery.body) for delivery in deliveries], deliveries)]


class Rig:
    def __init__(self, session, check):
        self.session = session
        self.handlers = []
        self.deposed = []
        self.metrics = Metrics()
        self.publisher = Publisher(session)
        self.out, self.dead = asyncio.Queue(), asyncio.Queue()

        def make_handler():
            self.handlers.append(Echo(check))
            return self.handlers[-1]

        self.supervisor = Supervisor("echo", make_handler, self.publisher, self.metrics, self.deposed.append)

    async def publish(self, *bodies):
        await self.session.publish([Outgoing("", "in", body) for body in bodies], 10)

    async def forwarded(self, count):
        return [(await self.out.get()).body for _ in range(count)]

    async def unacknowledged(self):
        await self.supervisor.caught_up()
        await self.publisher.flushed()
        await self.inbox.close()
        return (await self.session.depth("in")).ready

    def metric(self, name):
        return self.metrics.registry.get_sample_value(f"dueline_{name}", {"actor": "echo"})


@contextlib.asynccontextmanager
async def supervised(check):
    session = await MemoryTransport().connect("test")
    for queue in ("in", "out", topology.DEAD_QUEUE):
        await session.declare_queue(queue, {})
    rig = Rig(session, check)
    await session.subscribe("out", rig.out.put_nowait, 100)
    await session.subscribe(topology.DEAD_QUEUE, rig.dead.put_nowait, 100)
    rig.inbox = await session.subscribe("in", rig.supervisor.receive, 100)
    task = asyncio.create_task(rig.supervisor.run())
    try:
        async with asyncio.timeout(60):
            yield rig
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await session.close()


def in_a_loop(test):
    return functools.wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


def failing(*errors):
    """A check that raises each of these once."""
    left = list(errors)

    def check(_):
        if left:
            raise left.pop(0)

    return check


@pytest.mark.parametrize(
    ("role", "timer", "turns"),
    [("invoker", math.inf, [8, 2]), ("invoker", 0.1, [2] * 5), ("gateway", math.inf, [2] * 5)],
)
@in_a_loop
async def test_only_the_invoker_takes_long_turns_and_only_while_no_timer_is_near(role, timer, turns):
    sizes = []
    handler = SimpleNamespace(
        wake_time=lambda: timer, take_turn=lambda arrivals, _: sizes.append(len(arrivals)) or []
    )
    supervisor = Supervisor(role, lambda: handler, None, Metrics(), None, clock=float)
    for tag in range(10):
        supervisor.receive(Delivery("in", bytes(64 * 1024), None, tag))
    task = asyncio.create_task(supervisor.run())
    await supervisor.caught_up()
    task.cancel()
    assert [size for size in sizes if size] == turns


@in_a_loop
async def test_a_handler_works_on_a_thread_of_its_own():
    async with supervised(failing()) as rig:
        await rig.publish(b"a", b"b")
        assert await rig.forwarded(2) == [b"a", b"b"]
        (handler,) = rig.handlers
        assert len(handler.threads - {threading.get_ident()}) == 1
        assert (await rig.unacknowledged(), rig.metric("actor_restarts_total")) == (0, 0)


@pytest.mark.parametrize("error", [RuntimeError("bug"), SystemExit(1)])
@in_a_loop
async def test_an_actor_that_raises_is_replaced_and_gets_its_shards_and_the_same_deliveries(error):
    async with supervised(failing(error)) as rig:
        rig.supervisor.gain(Fence(3, 7))
        await rig.publish(b"a", b"b", b"c")
        assert await rig.forwarded(3) == [b"a", b"b", b"c"]
        first, second = rig.handlers
        assert second.arrivals[0] == ShardGained(Fence(3, 7))
        held = [arrival for arrival in first.arrivals if isinstance(arrival, Delivery)]
        assert held == second.arrivals[1 : len(held) + 1] != []
        assert (await rig.unacknowledged(), rig.metric("actor_restarts_total")) == (0, 1)
        assert (rig.dead.empty(), rig.out.empty()) == (True, True)


@in_a_loop
async def test_a_poison_message_is_dead_lettered_and_stops_nothing():
    def check(body):
        if body == b"poison":
            raise ValueError("cannot digest it")

    async with supervised(check) as rig:
        await rig.publish(b"a", b"poison", b"b")
        assert await rig.forwarded(2) == [b"a", b"b"]
        dead = await rig.dead.get()
        assert dead.body == b"poison"
        assert "cannot digest it" in dead.headers[topology.ERROR_HEADER]
        await rig.publish(b"c")
        assert await rig.forwarded(1) == [b"c"]
        assert (await rig.unacknowledged(), rig.dead.empty()) == (0, True)


@in_a_loop
async def test_a_failing_store_dead_letters_nothing():
    async with supervised(failing(*[StoreError("disk full")] * 3)) as rig:
        await rig.publish(b"a")
        assert await rig.forwarded(1) == [b"a"]
        assert (await rig.unacknowledged(), rig.metric("actor_restarts_total")) == (0, 3)
        assert rig.dead.empty()


@in_a_loop
async def test_a_refused_fence_is_reported():
    async with supervised(lambda _: Deposed(Fence(3, 7))) as rig:
        await rig.publish(b"a")
        await rig.forwarded(1)
        assert rig.deposed == [Fence(3, 7)]


@in_a_loop
async def test_a_delivery_whose_forwarding_fails_is_not_acknowledged():
    async with supervised(failing()) as rig:
        deliveries = asyncio.Queue()
        await rig.inbox.close()
        rig.inbox = await rig.session.subscribe("in", deliveries.put_nowait, 1)
        await rig.publish(b"a")
        rig.publisher.send(Send([Outgoing("", "nowhere", b"a")], [await deliveries.get()]), print)
        assert "nowhere" in await rig.publisher.failure
        assert await rig.unacknowledged() == 1


@in_a_loop
async def test_inbox_depth_shows_what_waits_for_a_busy_actor():
    loop, busy, release = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def check(_):
        loop.call_soon_threadsafe(busy.set)
        release.wait()

    async with supervised(check) as rig:
        await rig.publish(b"a")
        await busy.wait()
        for shard in range(2):
            rig.supervisor.gain(Fence(shard, 1))
        depth = rig.metric("inbox_depth")
        release.set()
        await rig.supervisor.caught_up()
        assert (depth, rig.metric("inbox_depth")) == (2, 0)


class Alarm:
    """Rings once. It notes the time that each turn was told, and what the clock really read."""

    def __init__(self, clock, on_ring):
        self._clock, self._on_ring = clock, on_ring
        self.time = clock.now + 1
        self.turns = []

    def wake_time(self):
        return self.time

    def take_turn(self, arrivals, now):
        self.turns.append((now, self._clock.now, list(arrivals)))
        if now < self.time:
            return []
        self.time = math.inf
        self._on_ring()
        return [Deposed(Fence(0, 1))]


@in_a_loop
async def test_a_head_start_lets_nothing_out_or_in_before_the_timer_s_time(monkeypatch):
    clock, loop, effect_times = SimpleNamespace(now=100.0), asyncio.get_running_loop(), asyncio.Queue()

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr("dueline.actors.runtime.supervisor.asyncio.sleep", sleep)
    late = ShardGained(Fence(1, 1))
    alarm = Alarm(clock, lambda: loop.call_soon_threadsafe(supervisor.receive, late))
    publisher = Publisher(await MemoryTransport().connect("test"))
    supervisor = Supervisor(
        "alarm",
        lambda: alarm,
        publisher,
        Metrics(),
        lambda _: effect_times.put_nowait(clock.now),
        2,
        lambda: clock.now,
    )
    task = asyncio.create_task(supervisor.run())
    assert await effect_times.get() == 101
    await supervisor.caught_up()
    task.cancel()
    assert alarm.turns[:3] == [(100, 100, []), (101, 100, []), (101, 101, [late])]


@pytest.mark.parametrize("has_company", [True, False])
@in_a_loop
async def test_what_can_wait_goes_ahead_of_the_next_arrival_or_else_alone(monkeypatch, has_company):
    monkeypatch.setattr("dueline.actors.runtime.supervisor._EARLIEST_SOON_SECONDS", 0)
    monkeypatch.setattr("dueline.actors.runtime.supervisor._LATEST_SOON_SECONDS", 3_600 * has_company)
    async with supervised(failing()) as rig:
        rig.supervisor.receive_soon(Delivery("in", b"soon", rig.inbox, 99))
        if has_company:
            await rig.supervisor.caught_up()
            assert rig.handlers[0].arrivals == []
            await rig.publish(b"next")
        assert await rig.forwarded(1 + has_company) == [b"soon", b"next"][: 1 + has_company]
