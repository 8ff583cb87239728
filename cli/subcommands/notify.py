"""`dueline notify`: forwards alarms to chat, e-mail, pagers and webhooks."""

from typing import Annotated

import typer

from ...broker.amqp.session import AmqpTransport
from ...node.process import run_until_signalled
from ...runners.notifier.consumer import forward_alarms
from ...runners.notifier.targets import hide_library_logs, open_targets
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
    hide_library_logs()
    with reported_failures():
        targets = open_targets(urls)
        run_until_signalled(forward_alarms(AmqpTransport(broker_url(broker)), targets))
