"""Starts and stops the parts of `dueline dev`: a store, a broker, a node and a worker."""

import asyncio
import contextlib
import json
import signal
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from rich.console import Console

from ...broker.amqp.session import AmqpTransport
from ...broker.memory import MemoryTransport
from ...broker.transport import Transport
from ...definitions.schedule_file import ScheduleFile, load_schedule_file
from ...messages.errors import Refusal
from ...messages.values import unpack_value
from ...runners.command_tasks.worker import command_worker
from ...sdk import AsyncClient, DuelineError, NotFound, Worker
from ...store.opening import open_store
from ...web.access import Access
from ...web.server import listen, url_of
from ..node import Node
from ..process import HttpPort, run_until_signalled, running
from ..settings import DEFAULT_HTTP, Settings
from .address import TOKEN_FILE_NAME, DevAddress, advertised, stored_token
from .live_log import LiveLog
from .private_rabbitmq import PrivateRabbitMQ
from .rabbitmq_installation import INSTALL_ADVICE, find_rabbitmq

_SHARD_COUNT = 4


def run_dev(file: Path | None, state: Path, http: str | None, token: str | None, in_process: bool) -> None:
    """Runs until a signal stops it. All that it keeps is in the folder `state`."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    # While RabbitMQ starts, these must unwind the stack as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        loaded = None if file is None else load_schedule_file(file)
        store = stack.enter_context(
            contextlib.closing(open_store(f"sqlite:///{state}/dueline.db", _SHARD_COUNT))
        )
        listener = stack.enter_context(_listen(http))
        secret, url = token or stored_token(state), url_of(listener)
        access = Access(secret, listener.getsockname()[0])
        broker = stack.enter_context(_broker(state, in_process, console))
        transport: Transport = AmqpTransport(broker) if broker else MemoryTransport()
        stack.enter_context(advertised(DevAddress(broker, url, secret), state))
        # An empty variable hides the shell's own, which is some other installation's.
        variables = {
            "DUELINE_BROKER": broker or "",
            "DUELINE_SERVER": "",
            "DUELINE_STATE": str(state.absolute()),
        }
        worker = command_worker(loaded, transport, variables) if loaded and loaded.tasks else None
        # The link that signs in is for a person's eyes, and stays out of a log file.
        console.print(f"Dashboard   {url}/" + (f"sign-in#{quote(secret)}" if sys.stdout.isatty() else ""))
        if not token:
            console.print(f"Token       in {state / TOKEN_FILE_NAME} (commands run from this folder find it)")
        console.print(f"Metrics     {url}/metrics")
        console.print(f"State       {state}/ (a restart goes on from it; delete it to begin afresh)")

        live_log = LiveLog(console, max(map(len, loaded.tables), default=0) if loaded else 0)
        settings = Settings(broker_is_durable=broker is not None)
        node = Node(transport, store, settings, live_log)
        applied = state / "schedules.json"
        port = HttpPort(listener, access, store)
        run_until_signalled(_develop(node, port, loaded, worker, applied, live_log, console))


def _listen(http: str | None) -> socket.socket:
    """Listens on `http`, or else on the default address, or on any free port if that one is taken."""
    try:
        return listen(http or DEFAULT_HTTP)
    except Refusal:
        if http:
            raise
        return listen("127.0.0.1:0")


@contextlib.contextmanager
def _broker(state: Path, in_process: bool, console: Console) -> Iterator[str | None]:
    """Yields the URL of a private RabbitMQ, or None to do without."""
    installation = None if in_process else find_rabbitmq()
    if installation is None:
        reason = "Without RabbitMQ" if in_process else "RabbitMQ is not installed, so"
        console.print(f"{reason} this uses the in-process transport, which workers elsewhere cannot reach.")
        if not in_process:
            console.print(INSTALL_ADVICE + "\n", style="dim")
        yield None
        return
    console.print("Starting a private RabbitMQ…", style="dim")
    with PrivateRabbitMQ(installation, state / "rabbitmq", management=True) as rabbitmq:
        console.print(f"Broker      {rabbitmq.url}")
        console.print(f"Management  {rabbitmq.management_url} (guest, guest)")
        try:
            yield rabbitmq.url
        finally:
            console.print("Stopping RabbitMQ…", style="dim")


async def _develop(
    node: Node,
    port: HttpPort,
    file: ScheduleFile | None,
    worker: Worker | None,
    applied: Path,
    live_log: LiveLog,
    console: Console,
) -> None:
    """Runs the node, applies the file once the node is ready, and then runs the worker."""
    transport = node.transport
    async with live_log.showing_alarms(transport), running(node, port) as serving:
        ready = asyncio.ensure_future(node.ready.wait())
        await asyncio.wait([serving, ready], return_when=asyncio.FIRST_COMPLETED)
        if serving.done():
            serving.result()
        if file is not None:
            await _apply(file, transport, applied)
        console.print("Ready. Ctrl-C stops it.\n")
        if worker is None:
            await asyncio.shield(serving)
            return
        working = asyncio.create_task(worker.serve())
        try:
            done, _ = await asyncio.wait([serving, working], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            # The worker goes first, so that the node is still there to record how its runs ended.
            worker.stop(cancel=True)
            await asyncio.wait([working])


async def _apply(file: ScheduleFile, transport: Transport, applied: Path) -> None:
    """Puts the file's pools, windows and schedules, and deletes those that only an earlier version had."""
    before = {tuple(name) for name in json.loads(applied.read_text())} if applied.exists() else set()
    pools, windows = file.pools or {}, file.windows or {}
    # A schedule's entry is its namespace and its name. That of a pool or a window adds its kind.
    shared = [(file.namespace, name, "pool") for name in pools] + [
        (file.namespace, n, "window") for n in windows
    ]
    names: set[tuple[str, ...]] = {*((file.namespace, name) for name in file.tables), *shared}
    async with AsyncClient(transport) as client:
        deletes = {"pool": client.delete_pool, "window": client.delete_window}
        try:
            for name, pool in pools.items():
                await client.put_pool(name, unpack_value(pool.source), namespace=file.namespace)
            for name, window in windows.items():
                await client.put_window(name, unpack_value(window.source), namespace=file.namespace)
            for result in (await client.put_schedules(file.tables, namespace=file.namespace)).values():
                if isinstance(result, DuelineError):
                    raise result
            for namespace, name, *kind in sorted(before - names, key=len):
                with contextlib.suppress(NotFound):
                    await (deletes[kind[0]] if kind else client.delete_schedule)(name, namespace=namespace)
        except DuelineError as error:
            raise Refusal(str(error), code="unavailable") from None
    applied.write_text(json.dumps(sorted(names)))
