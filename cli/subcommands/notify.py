"""`dueline notify`: sends pages to chat, e-mail, pagers and webhooks."""

from pathlib import Path
from typing import Annotated

import typer

from ...broker.amqp.session import AmqpTransport
from ...definitions.routes_file import load_routes_file, read_kinds
from ...messages.errors import Refusal, problems_of
from ...messages.names import DEFAULT_NAMESPACE, check_namespace
from ...node.process import run_until_signalled
from ...rules.paging.routes import Route, choose_routes, targets_of
from ...runners.notifier.consumer import alarm_consumer
from ...runners.notifier.dispatcher import Dispatcher
from ...runners.notifier.metrics import NotifierMetrics
from ...runners.notifier.routing import Routing, open_routing
from ...runners.notifier.targets import hide_library_logs
from ...runners.notifier.trial_pages import send_test_pages
from ...web.health import with_health_port
from ..connection import BrokerOption, broker_url
from ..failures import EXIT_FAILURE, reported_failures
from ..logs import configure_logging
from ..options import labels_of, option, switch
from ..output import print_table


# The test's flags have variables of their own, so that those set for other commands cannot stop the paging.
def notify(
    urls: Annotated[
        list[str] | None,
        typer.Argument(
            envvar="DUELINE_NOTIFY",
            metavar="[URL…]",
            help="Apprise URLs, such as slack://…, or http(s):// JSON webhooks. Each gets every page.",
        ),
    ] = None,
    routes: Annotated[Path | None, option("--routes", "FILE", "Says who gets which pages.")] = None,
    broker: BrokerOption = None,
    http: Annotated[
        str | None, option("--http", "HOST:PORT", "Serves health and metrics.", envvar="DUELINE_NOTIFY_HTTP")
    ] = None,
    test: Annotated[
        bool,
        switch("--test", "Send each target a test page and its all-clear.", envvar="DUELINE_NOTIFY_TEST"),
    ] = False,
    namespace: Annotated[
        str | None,
        option(
            "--namespace", "NAME", "Test only who hears of this namespace.", envvar="DUELINE_TEST_NAMESPACE"
        ),
    ] = None,
    labels: Annotated[
        list[str] | None,
        option("--label", "NAME=VALUE", "Test only who hears of this label.", envvar="DUELINE_TEST_LABEL"),
    ] = None,
    kind: Annotated[
        str | None, option("--kind", "KIND", "Test only who hears of this kind.", envvar="DUELINE_TEST_KIND")
    ] = None,
    dry_run: Annotated[
        bool, switch("--dry-run", "Show who would get the test page.", envvar="DUELINE_TEST_DRY_RUN")
    ] = False,
) -> None:
    """Page people about failures and missed deadlines, until stopped."""
    configure_logging()
    hide_library_logs()
    with reported_failures():
        if not urls and routes is None:
            raise Refusal(
                "expected a URL, or --routes FILE; either can be in DUELINE_NOTIFY or DUELINE_ROUTES"
            )
        is_narrowed = bool(namespace or labels or kind)
        if (is_narrowed or dry_run) and not test:
            raise Refusal(
                "--namespace, --label, --kind and --dry-run need --test; --routes chooses real pages"
            )
        routing = open_routing(urls or [], load_routes_file(routes) if routes else None)
        if not test:
            dispatcher = Dispatcher(routing)
            consumer = alarm_consumer(AmqpTransport(broker_url(broker)), dispatcher)
            metrics = NotifierMetrics(consumer.why_not_ready, dispatcher.counts)
            run_until_signalled(with_health_port(http, metrics, consumer.why_not_ready, consumer.run))
        elif is_narrowed:
            chosen = _routes_for(routing, namespace, labels, kind)
            _test(routing, chosen, targets_of(chosen), dry_run)
        else:
            _test(routing, routing.routes, list(routing.targets), dry_run)


def _routes_for(
    routing: Routing, namespace: str | None, labels: list[str] | None, kind: str | None
) -> list[Route]:
    """Returns the routes of a problem, which is by default a failed run in the default namespace."""
    with problems_of("--kind"):
        kinds = read_kinds(kind or "run.failed")
    schedule = check_namespace(namespace or DEFAULT_NAMESPACE), labels_of(labels)
    chosen = {route.name: route for each in kinds for route in choose_routes(routing.routes, *schedule, each)}
    return list(chosen.values())


def _test(routing: Routing, routes: list[Route], names: list[str], dry_run: bool) -> None:
    if not names:
        print(f"Nobody would be paged: the route {routes[0].name} has no targets.")
        return
    targets = [routing.targets[name] for name in names]
    causes = [None] * len(targets) if dry_run else send_test_pages(targets)
    success = "would be paged" if dry_run else "took the page and its all-clear"
    print_table(
        ("Target", "Routes", "Result"),
        (
            (
                target.label,
                ", ".join(route.name for route in routes if name in route.targets),
                cause or success,
            )
            for name, target, cause in zip(names, targets, causes, strict=True)
        ),
    )
    if any(causes):
        raise typer.Exit(EXIT_FAILURE)
