"""Sends logs to standard error, as plain lines, or as JSON where DUELINE_LOG_FORMAT is "json"."""

import contextlib
import logging
import os
import sys
from datetime import UTC, datetime

import structlog


class _LossyLogger(structlog.WriteLogger):
    """A logger that drops a line at a full disk or a closed pipe, so that the process goes on."""

    def msg(self, message: str) -> None:
        with contextlib.suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


class _PlainFormatter(structlog.stdlib.ProcessorFormatter):
    """Writes an ordinary line itself, since a worker logs each run and the renderer is slow for that."""

    def format(self, record: logging.LogRecord) -> str:
        if record.levelno != logging.INFO or record.exc_info or record.stack_info:
            return super().format(record)
        moment = datetime.fromtimestamp(record.created, UTC).isoformat().replace("+00:00", "Z")
        return f"{moment} [info     ] {record.getMessage()}".rstrip(" ")


def configure_logging(level: int = logging.INFO) -> None:
    level = logging.getLevelNamesMapping().get(os.environ.get("DUELINE_LOG_LEVEL", "").upper(), level)
    is_json, has_colours = os.environ.get("DUELINE_LOG_FORMAT") == "json", sys.stderr.isatty()
    renderer: structlog.typing.Processor
    if is_json:
        renderer = structlog.processors.JSONRenderer()
    else:
        # The default formatter for exceptions prints local variables, and a password may be one.
        renderer = structlog.dev.ConsoleRenderer(
            colors=has_colours,
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,
        )
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    logger = _LossyLogger(sys.stderr)
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logger,
    )
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter if is_json or has_colours else _PlainFormatter
    handler.setFormatter(formatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("dueline").setLevel(level)
