"""Sends logs to standard error, as plain lines, or as JSON where DUELINE_LOG_FORMAT is "json"."""

import contextlib
import logging
import os
import sys

import structlog


class _LossyLogger(structlog.WriteLogger):
    """A logger that drops a line at a full disk or a closed pipe, so that the process goes on."""

    def msg(self, message: str) -> None:
        with contextlib.suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def configure_logging(level: int = logging.INFO) -> None:
    level = logging.getLevelNamesMapping().get(os.environ.get("DUELINE_LOG_LEVEL", "").upper(), level)
    renderer: structlog.typing.Processor
    if os.environ.get("DUELINE_LOG_FORMAT") == "json":
        renderer = structlog.processors.JSONRenderer()
    else:
        # The default formatter for exceptions prints local variables, and a password may be one.
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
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
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("dueline").setLevel(level)
