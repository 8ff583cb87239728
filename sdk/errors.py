"""Defines the SDK's exceptions: one for each error code of a reply."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from ..messages.errors import Refusal


class DuelineError(Exception):
    """A command was refused, or went unanswered."""

    code: ClassVar[str] = "unknown"

    def __init__(self, message: str, request_id: str | None = None) -> None:
        super().__init__(message)
        self.request_id = request_id


class Invalid(DuelineError):
    """The command or its definition is wrong. The text names each key at fault."""

    code = "invalid"


class NotFound(DuelineError):
    """There is no such schedule or run."""

    code = "not_found"


class Conflict(DuelineError):
    """The schedule has changed since the conflict token was read."""

    code = "conflict"


class TooLarge(DuelineError):
    """A value is over one of the protocol's limits."""

    code = "too_large"


class Unavailable(DuelineError):
    """No answer came in time, and the command may yet apply. Repeating it with `request_id` is safe."""

    code = "unavailable"


class Denied(DuelineError):
    """The sender lacks a role, which the text names. Nothing was changed."""

    code = "denied"


_BY_CODE = {kind.code: kind for kind in (Invalid, NotFound, Conflict, TooLarge, Unavailable, Denied)}


def error_for(code: str, message: str, request_id: str | None = None) -> DuelineError:
    return _BY_CODE.get(code, DuelineError)(message, request_id)


@contextmanager
def checking_arguments() -> Iterator[None]:
    """Raises a Refusal as the ValueError that the SDK's callers expect."""
    try:
        yield
    except Refusal as refusal:
        raise ValueError(str(refusal)) from None
