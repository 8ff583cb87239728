"""Which queue Celery would send a task to."""

from typing import Any

from ...broker.memory.exchange import MemoryExchange
from ...messages.errors import Refusal, quoted

ROUTING_OPTIONS = ("queue", "exchange", "exchange_type", "routing_key")


def routed_options(
    app: Any, name: str, args: list[Any], kwargs: dict[str, Any], options: Any
) -> dict[str, Any]:
    """The entry's options, over the task's own, over those of `task_routes`."""
    task = app.tasks.get(name)
    own = {key: value for key, value in task._get_exec_options().items() if value is not None} if task else {}
    try:
        routed = app.amqp.router.route({**own, **options}, name, args, kwargs, task)
    except KeyError as error:
        raise Refusal(f"cannot be routed: {error}") from None
    return {key: value for key, value in routed.items() if value is not None}


def queue_of(app: Any, options: dict[str, Any]) -> str:
    queue = options.get("queue") or app.amqp.default_queue
    exchange, key = options.get("exchange"), options.get("routing_key")
    if type(queue).__name__ == "Broadcast":
        raise Refusal("is broadcast to every worker, and a run has one outcome")
    kind = options.get("exchange_type") or getattr(queue.exchange, "type", "direct")
    if (kind == "direct" and not (exchange and key)) or not (exchange or key or kind == "fanout"):
        return str(queue.name)
    exchange_name = getattr(exchange, "name", exchange) or queue.exchange.name
    reached = _reached(app, exchange_name, key or queue.routing_key)
    if len(reached) != 1:
        names = ", ".join(reached) or "none that the app declares"
        raise Refusal(f"a schedule has one queue, and the exchange {quoted(exchange_name)} leads to {names}")
    return reached[0]


def _reached(app: Any, exchange_name: str, routing_key: str) -> list[str]:
    exchange = None
    for queue in app.amqp.queues.values():
        for binding in queue.bindings or [queue]:
            if binding.exchange is not None and binding.exchange.name == exchange_name:
                exchange = exchange or MemoryExchange(binding.exchange.type)
                exchange.bind(queue.name, binding.routing_key)
    is_known = exchange is not None and exchange.kind in ("direct", "fanout", "topic")
    return exchange.route(routing_key) if exchange and is_known else []
