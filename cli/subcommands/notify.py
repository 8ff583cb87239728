"""`dueline notify`: forwards alarms to chat, e-mail, pagers and webhooks."""

import logging
from typing import Annotated

import typer

from ...broker.amqp.session import AmqpTransport
from ...node.process import run_until_signalled
from ...runners.notifier.consumer import AlarmConsumer
from ...runners.notifier.spool import AlarmSpool, spool_directory
from ...runners.notifier.targets import open_targets
from ..connection import BrokerOption, broker_url
from ..failures import reported_failures
from ..logs import configure_logging


def notify(
    urls: Annotated[
        list[str],
        typer.Argument(
            envvar="DUELINE_NOTIFY",
            metavar="URL…",
            help="Apprise URLs, such as slack://… or mailto://…, or http(s):// JSON webhooks.",
        ),
    ],
    broker: BrokerOption = None,
) -> None:
    """Forward deadline alarms, warnings and all-clears to every URL, until stopped."""
    configure_logging()
    # Apprise and the libraries under it log URLs, tokens included.
    for handler in logging.getLogger().handlers:
        handler.addFilter(logging.Filter("dueline"))
    with reported_failures():
        targets = open_targets(urls)
        transport = AmqpTransport(broker_url(broker))
        spool = AlarmSpool(spool_directory(), transport.location)
        run_until_signalled(AlarmConsumer(transport, targets, spool).run())
