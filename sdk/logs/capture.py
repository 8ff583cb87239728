"""Copies what a task logs through `logging` to its try's log.

It wraps methods of `Logger` and adds no handler. A handler on the root logger would turn off `basicConfig`
and the fallback to standard error, miss loggers that do not propagate, and be removed by `dictConfig`.
"""

import copy
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from msgspec import Struct


class _Capture(Struct, frozen=True):
    write: Callable[[str], None]
    task: object

    @property
    def package(self) -> str:
        return str(getattr(self.task, "__module__", "")).partition(".")[0]


# Each thread and each asyncio task has its own value, so tries that run side by side do not mix.
_current: ContextVar[_Capture | None] = ContextVar("dueline_log_capture", default=None)

_FORMATTER = logging.Formatter(
    "%(asctime)s.%(msecs)03dZ %(levelname)s %(name)s: %(message)s", "%Y-%m-%dT%H:%M:%S"
)
_FORMATTER.converter = time.gmtime

_install_once = threading.Lock()


class LogCapture:
    """Passes each record that is logged in its context to `write`, as a line. With None it does nothing."""

    def __init__(self, task: object, write: Callable[[str], None] | None) -> None:
        self._capture = _Capture(write, task) if write else None

    def __enter__(self) -> None:
        if self._capture:
            if not hasattr(logging.Logger, "_dueline_captures"):
                _install()
            self._token = _current.set(self._capture)

    def __exit__(self, *_: object) -> None:
        if self._capture:
            with suppress(ValueError):  # an abandoned coroutine is closed from another context
                _current.reset(self._token)


def _install() -> None:
    with _install_once:
        if not hasattr(logging.Logger, "_dueline_captures"):
            _wrap_logger(logging.Logger)


def _wrap_logger(cls: Any) -> None:
    was_enabled_for, make_record, call_handlers = cls.isEnabledFor, cls.makeRecord, cls.callHandlers

    def is_only_captured(logger: logging.Logger, level: int) -> bool:
        return _is_own_info(logger, level) and not was_enabled_for(logger, level)

    def is_enabled_for(logger: logging.Logger, level: int) -> bool:
        return was_enabled_for(logger, level) or (level >= logging.INFO and _is_own_info(logger, level))

    def make_any_record(logger: logging.Logger, *arguments: Any, **options: Any) -> Any:
        try:
            return make_record(logger, *arguments, **options)
        except KeyError:
            # A reserved name in `extra` must not fail a call that would otherwise have done nothing.
            if not is_only_captured(logger, arguments[1]):
                raise
            return make_record(logger, *arguments[:7])

    def call_handlers_and_capture(logger: logging.Logger, record: logging.LogRecord) -> None:
        capture = _current.get()
        if capture is None or not is_only_captured(logger, record.levelno):
            call_handlers(logger, record)
        # After the handlers, whose filters may have taken secrets out of the record.
        if capture:
            capture.write(_line(record))

    cls.isEnabledFor, cls.makeRecord, cls.callHandlers = (
        is_enabled_for,
        make_any_record,
        call_handlers_and_capture,
    )
    cls._dueline_captures = True
    if sys.platform != "win32":
        # A forked child has no sender, and its copy of the sender's lock may be held for good.
        os.register_at_fork(after_in_child=lambda: _current.set(None))


def _is_own_info(logger: logging.Logger, level: int) -> bool:
    """Says whether a task's own code is logging at INFO, and only Python's default level is against it.

    Installed libraries are left at their level, since some log URLs or queries at INFO.
    """
    capture = _current.get()
    if capture is None or level < logging.INFO or logger.disabled or logger.manager.disable >= level:
        return False
    ancestor = logger
    while not ancestor.level and ancestor.parent:
        ancestor = ancestor.parent
    if ancestor is not logging.root or ancestor.level != logging.WARNING:
        return False
    package = logger.name.partition(".")[0]
    path = str(getattr(sys.modules.get(package), "__file__", ""))
    return package == capture.package or not ("site-packages" in path or "dist-packages" in path)


def _line(record: logging.LogRecord) -> str:
    try:
        return _FORMATTER.format(copy.copy(record)) + "\n"  # formatting changes a record
    except Exception as error:
        place = f"{record.pathname}:{record.lineno}"
        return f"{record.levelname} {record.name}: the message of {place} cannot be formatted: {error!r}\n"
