"""Imports a Celery app's `beat_schedule` as schedules. No other import needs Celery installed."""

import json
import sys
from collections.abc import Iterator
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

from celery import Celery, schedules
from celery.app.annotations import resolve_all
from celery.app.backends import by_url
from celery.app.utils import find_app
from celery.backends.base import DisabledBackend
from kombu.exceptions import EncodeError
from kombu.utils.json import dumps

from ...broker.memory import MemoryExchange
from ...messages.amounts import written_duration
from ...messages.errors import Refusal, quoted
from ...messages.scalars import printable
from ..documents import without_urls
from .cron_field_writer import field_text
from .imported import Imported, Table
from .secrets import is_secret

_CLEANUP = "celery.backend_cleanup"
_FILE_SCHEDULERS = ("celery.beat:PersistentScheduler", "celery.beat.PersistentScheduler")
# Time for a worker to act on a task's own limit before Dueline does.
_LIMIT_MARGIN_SECONDS = 60

_LIMITS = ("time_limit", "soft_time_limit")
_ENTRY_KEYS = ("task", "schedule", "args", "kwargs", "options", "enabled")
_ROUTING_OPTIONS = ("queue", "exchange", "exchange_type", "routing_key")


def import_app(target: str, timeout_seconds: float, imported: Imported) -> None:
    """Imports an app's entries. Its code and its settings may fail in any way, which becomes one line."""
    try:
        _import_beat(_load_app(target), timeout_seconds, imported)
    except Refusal:
        raise
    except (Exception, SystemExit) as error:
        raise Refusal(f"{quoted(target)}: the app could not be loaded: {_in_one_line(error)}") from None


def _in_one_line(error: BaseException) -> str:
    return printable(without_urls(" ".join(f"{type(error).__name__}: {error}".split()))[:300])


def _load_app(target: str) -> Any:
    """Finds and sets up an app as `celery -A TARGET beat` does, without connecting to anything."""
    module = target.partition(":")[0]
    try:
        app = find_app(target)
    except ModuleNotFoundError as error:
        if error.name == target != module:  # Celery tries a missing attribute as a module
            raise Refusal(f"{quoted(target)}: {module} has nothing of that name") from None
        hint = '; leave out ".py"' if module.endswith(".py") else ""
        raise Refusal(
            f"{quoted(target)}: there is no module {error.name} here or on the path{hint}"
        ) from None
    except (AttributeError, ValueError) as error:
        raise Refusal(f"{quoted(target)}: no Celery app could be loaded: {_in_one_line(error)}") from None
    if not isinstance(app, Celery):
        raise Refusal(f"{quoted(target)}: is not a Celery app")
    app.loader.init_worker()
    app.finalize()
    return app


def _import_beat(app: Any, timeout_seconds: float, imported: Imported) -> None:
    """Adds each entry with `protocol = "celery"`. One that cannot be imported is left out with its reason."""
    entries = dict(app.conf.beat_schedule or {})
    backend = _backend_of(app, imported)
    stores_results = backend.__name__ != "DisabledBackend"
    if entries and stores_results and app.conf.result_expires and not backend.supports_autoexpire:
        # Beat adds this one by itself.
        cleanup = {"task": _CLEANUP, "schedule": schedules.crontab("0", "4"), "options": {"expires": 43_200}}
        entries.setdefault(_CLEANUP, cleanup)
    for name, entry in entries.items():
        try:
            _import_entry(app, str(name), entry, timeout_seconds, imported)
        except Refusal as refusal:
            imported.leave_out(str(name), refusal)
        except Exception as error:  # of the app's own routers, or from a value of the wrong type
            imported.leave_out(str(name), _in_one_line(error))
    for warning in _warnings(app.conf, uses_rpc=backend.__name__ == "RPCBackend"):
        imported.note(None, warning)


def _backend_of(app: Any, imported: Imported) -> Any:
    """Returns the result backend's class. The entries do not need it, so a missing one is only noted."""
    try:
        return by_url(app.backend_cls or app.conf.result_backend, app.loader)[0]
    except Exception as error:
        imported.note(
            _CLEANUP,
            "is left out, though beat may run it daily, since the result backend cannot be loaded here: "
            + _in_one_line(error),
        )
        return DisabledBackend


def _import_entry(app: Any, name: str, entry: Any, timeout_seconds: float, imported: Imported) -> None:
    if not isinstance(entry, dict) or not entry.get("task") or entry.get("schedule") is None:
        raise Refusal("expected a dict with a task and a schedule")
    task, own_options = entry["task"], entry.get("options") or {}
    args, kwargs = list(entry.get("args") or ()), dict(entry.get("kwargs") or {})
    times = _times_of(app, entry["schedule"])
    options = _routed_options(app, task, args, kwargs, own_options)
    deadline = None if "every" in times else app.conf.beat_cron_starting_deadline
    windows = [seconds for seconds in map(_seconds, (options.get("expires"), deadline)) if seconds]
    worker_limits = _worker_limits(app, task)
    timeout = _timeout_of(own_options, options, worker_limits, timeout_seconds)
    table = {
        "description": entry.get("description") if isinstance(entry.get("description"), str) else None,
        **times,
        "protocol": "celery",
        "task": task,
        "queue": _queue_of(app, options),
        "timeout": written_duration(timeout),
        # Beat lets runs overlap, and after an outage sends a task once.
        "overlap": "allow_all",
        "catchup": "latest",
        "catchup_window": written_duration(min(windows)) if windows else None,
        "paused": None if entry.get("enabled", True) else True,
        "input": _input_of(args, kwargs),
    }
    imported.add(name, table)
    _note_entry(name, entry, table, imported)
    carried = {*_ROUTING_OPTIONS, *(key for key in _LIMITS if options.get(key) == worker_limits[key])}
    carried |= {"time_limit"} if options.get("time_limit") == timeout else set()
    carried |= {"expires"} if _seconds(options.get("expires")) else set()
    carried |= {"serializer"} if options.get("serializer") == "json" else set()
    if lost := sorted(options.keys() - carried):
        imported.note(name, f"these options are not carried over: {', '.join(lost)}")
    for key, limit in worker_limits.items():
        if limit and (options.get(key) or 0) > limit:
            imported.note(
                name, f"its {key} is not sent, so a worker applies the task's own, {written_duration(limit)}"
            )
    if task not in app.tasks:
        imported.note(
            None, "of a task that the app does not register, only the limits in its settings are seen"
        )


def _note_entry(name: str, entry: dict[Any, Any], table: Table, imported: Imported) -> None:
    """Names whatever else an entry holds, apart from its options."""
    schedule = entry["schedule"]
    carried = {*_ENTRY_KEYS, *(["description"] if table["description"] is not None else [])}
    lost = {str(key) for key in entry.keys() - carried}
    lost |= {"relative"} if getattr(schedule, "relative", False) else set()
    if lost:
        imported.note(name, f"these keys are not carried over: {', '.join(sorted(lost))}")
    if table["paused"]:
        imported.note(name, "is not enabled, so it is paused")
    if getattr(schedule, "nowfun", None):
        imported.note(name, "its nowfun is not carried over; check the timezone")
    for key, value in dict(entry.get("kwargs") or {}).items():
        if isinstance(value, str) and is_secret(str(key), value):
            imported.note(name, f"the argument {key} looks like a secret, and is in the file")
    if "every" in table:
        imported.note(None, "`every` counts from 1970-01-01T00:00:00Z, where beat counts from its own start")


def _worker_limits(app: Any, name: str) -> dict[str, Any]:
    """Returns the limits that a worker applies to a task whose message names none."""
    task = app.tasks.get(name)
    if task is None:
        task = SimpleNamespace(name=name)
        for annotation in resolve_all(app.annotations, task):
            vars(task).update(annotation)
    return {key: getattr(task, key, None) or app.conf.get(f"task_{key}") for key in _LIMITS}


def _timeout_of(
    own_options: Table, options: Table, worker_limits: dict[str, Any], default_seconds: float
) -> float:
    """Returns a timeout that is no shorter than any limit that applies to the task."""
    limits = {key: float(options.get(key) or worker_limits[key] or 0) for key in _LIMITS}
    longest = max(limits.values())
    if own_options.get("time_limit") and limits["time_limit"] == longest:
        return longest  # it is not sent, so the timeout stands in for it
    return max(default_seconds, longest + _LIMIT_MARGIN_SECONDS) if longest else default_seconds


def _times_of(app: Any, schedule: Any) -> Table:
    """Returns the keys for an entry's times. A subclass may fire at any time, so it is refused."""
    if type(schedule) is schedules.crontab:
        return {**_crontab_times(schedule), "timezone": _zone_of(app)}
    seconds = _seconds(schedule.run_every if type(schedule) is schedules.schedule else schedule)
    if seconds is not None:
        return {"every": written_duration(seconds)}
    if isinstance(schedule, schedules.solar):
        raise Refusal(f"is a solar schedule ({schedule.event}), and Dueline does not follow the sun")
    raise Refusal(f"has a schedule of the class {type(schedule).__name__}, whose times only it knows")


def _crontab_times(crontab: Any) -> Table:
    values = {
        "minute": crontab.minute,
        "hour": crontab.hour,
        "day_of_month": crontab.day_of_month,
        "month": crontab.month_of_year,
        "day_of_week": crontab.day_of_week,
    }
    if not all(values.values()):
        raise Refusal("has an empty field, so it never fires")
    fields = {name: field_text(name, its_values) for name, its_values in values.items()}
    # In Celery both day fields must match. So it is in a calendar, but in cron either will do.
    if "*" not in (fields["day_of_month"], fields["day_of_week"]):
        return {"calendar": fields}
    return {"cron": " ".join(fields.values())}


def _zone_of(app: Any) -> str:
    zone = app.timezone
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return str(name or zone)


def _seconds(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, int | float) else None


def _input_of(args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Returns the arguments in Celery's own JSON, from which a worker restores dates, decimals and UUIDs."""
    given = {key: value for key, value in (("args", args), ("kwargs", kwargs)) if value}
    try:
        return json.loads(dumps(given)) or None  # type: ignore[no-untyped-call]
    except (TypeError, ValueError, EncodeError) as error:
        raise Refusal(f"its arguments cannot be written down: {error}") from None


def _warnings(conf: Any, *, uses_rpc: bool) -> Iterator[str]:
    if not (uses_rpc or conf.worker_send_task_events):
        yield "workers must be started with -E, or Dueline never hears that a task has ended"
    scheme = str(conf.broker_url or "amqp").partition(":")[0]
    if "amqp" not in scheme and "rabbitmq" not in scheme:
        yield f"the app's broker is {scheme}; its workers must move to Dueline's RabbitMQ virtual host"
    if not {"json", "application/json"} & set(conf.accept_content):
        yield 'accept_content must include "json"'
    if (conf.result_serializer if uses_rpc else conf.event_serializer) not in ("json", "msgpack"):
        yield "Dueline reads events and results only as JSON or msgpack"
    if (conf.event_exchange, conf.control_exchange) != ("celeryev", "celery"):
        yield "Dueline uses only the default event_exchange and control_exchange"
    # Django's scheduler is often chosen on beat's command line, and then shows only as an installed app.
    if conf.beat_scheduler not in _FILE_SCHEDULERS or "django_celery_beat" in sys.modules:
        yield "only beat_schedule is read, not what a custom scheduler keeps in a database or in Redis"


def _routed_options(
    app: Any, name: str, args: list[Any], kwargs: dict[str, Any], options: Any
) -> dict[str, Any]:
    """Returns the entry's options, laid over the task's own, and those over `task_routes`."""
    task = app.tasks.get(name)
    own = {key: value for key, value in task._get_exec_options().items() if value is not None} if task else {}
    try:
        routed = app.amqp.router.route({**own, **options}, name, args, kwargs, task)
    except KeyError as error:
        raise Refusal(f"cannot be routed: {error}") from None
    return {key: value for key, value in routed.items() if value is not None}


def _queue_of(app: Any, options: dict[str, Any]) -> str:
    """Returns the one queue that Celery would send the task to."""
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
