"""Finds how an online command reaches a node.

`ping` and `step` import this before they start their command, so the SDK is imported only when it is needed.
"""

import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, NamedTuple, ParamSpec

import typer

from ..messages.errors import Refusal
from ..messages.names import DEFAULT_NAMESPACE
from ..node.dev.address import running_dev
from .options import option, seconds_of

if TYPE_CHECKING:
    from ..broker.transport import Transport
    from ..sdk import Client
    from ..sdk.client.endpoint import Endpoint

P = ParamSpec("P")

DEFAULT_TIMEOUT_SECONDS = 15.0


def _is_flag(ctx: typer.Context, name: str) -> bool:
    """Says whether an option came as a flag. Flags are read first, so a variable's callback can ask."""
    source = ctx.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _broker_unless_overruled(ctx: typer.Context, url: str | None) -> str | None:
    return None if _is_flag(ctx, "server") and not _is_flag(ctx, "broker") else url


def _server_unless_overruled(ctx: typer.Context, url: str | None) -> str | None:
    has_broker = _is_flag(ctx, "broker") or os.environ.get("DUELINE_BROKER")
    return None if has_broker and not _is_flag(ctx, "server") else url


BrokerOption = Annotated[
    str | None,
    option(
        "--broker",
        "URL",
        "RabbitMQ's AMQP URL.",
        show_default="that of the `dueline dev` running from this folder",
        callback=_broker_unless_overruled,
    ),
]
ServerOption = Annotated[
    str | None,
    option(
        "--server", "URL", "A node's HTTP address, in place of --broker.", callback=_server_unless_overruled
    ),
]
TokenOption = Annotated[str | None, option("--token", "TOKEN", "The token of --server.")]
NamespaceOption = Annotated[
    str | None,
    option(
        "--namespace",
        "NAME",
        'In a listing or a report, "*" covers all.',
        short="-n",
        show_default=DEFAULT_NAMESPACE,
    ),
]
TimeoutOption = Annotated[str, option("--timeout", "DURATION", "How long to wait for an answer.")]


class Target(NamedTuple):
    """Where the command line says to connect. A field is None if it says nothing."""

    broker: str | None = None
    namespace: str | None = None
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    server: str | None = None
    token: str | None = None

    def transport(self) -> "Transport | Endpoint":
        """Returns a transport to the broker, the server or a running `dev`. Raises Refusal if none."""
        broker, server, token = self.broker, self.server, self.token
        if broker and server:
            raise Refusal("--server: cannot be given together with --broker")
        dev = None if broker else running_dev()
        if dev and not server:
            broker, server, token = dev
        elif dev and server and server.rstrip("/").replace("//localhost:", "//127.0.0.1:") == dev.http:
            server, token = dev.http, token or dev.token  # its token goes to no other address
        if broker:
            from ..broker.amqp.session import AmqpTransport

            return AmqpTransport(broker)
        if server:
            from ..sdk.client.http import HttpEndpoint

            return HttpEndpoint(server, token)
        raise Refusal(
            "--broker or --server: is required, unless DUELINE_BROKER or DUELINE_SERVER is set, "
            "or `dueline dev` runs in this folder"
        )

    def client(self) -> "Client":
        """Returns a client, to be used in a `with`. Raises Refusal if there is nowhere to connect."""
        from ..sdk import Client

        namespace = self.namespace or DEFAULT_NAMESPACE
        return Client(self.transport(), namespace=namespace, timeout_seconds=self.timeout_seconds)


def broker_url(given: str | None) -> str:
    """Returns the given URL or that of a running `dev`, for a command that must read a queue."""
    if given:
        return given
    dev = running_dev()
    if dev is None:
        raise Refusal(
            "--broker: is required, unless DUELINE_BROKER is set or `dueline dev` runs in this folder"
        )
    if dev.broker is None:
        raise Refusal(
            "`dueline dev` is using the in-process transport, whose queues other programs cannot read; "
            "start it with RabbitMQ, or pass --broker",
            code="unavailable",
        )
    return dev.broker


def _target(
    *,
    broker: BrokerOption = None,
    server: ServerOption = None,
    token: TokenOption = None,
    namespace: NamespaceOption = None,
    timeout: TimeoutOption = f"{DEFAULT_TIMEOUT_SECONDS:g}s",
) -> Target:
    """Builds the target. Its parameters are the options that every online command has."""
    return Target(broker, namespace, seconds_of(timeout, "--timeout"), server, token)


def online(command: Callable[Concatenate[Target, P], None]) -> Callable[..., None]:
    """Gives a command the options that make up its first argument, and reports its failures."""
    from .failures import reported_failures

    own = inspect.signature(command).parameters
    # A command may give one of them a meaning of its own.
    shared = {name: each for name, each in inspect.signature(_target).parameters.items() if name not in own}
    parameters = [*list(own.values())[1:], *shared.values()]

    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        with reported_failures():
            target = _target(**{name: options.pop(name) for name in shared})
            command(target, *arguments, **options)

    # Typer reads both.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
