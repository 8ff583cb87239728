"""Turns a command's failure into a message and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from ..broker.transport import BrokerError
from ..messages.errors import Refusal
from ..messages.scalars import printable
from ..sdk import DuelineError, Invalid, NotFound, TooLarge
from ..store.database import StoreError

EXIT_FAILURE = 1
EXIT_BAD_INPUT = 2


def exit_status_of(error: DuelineError) -> int:
    return EXIT_BAD_INPUT if isinstance(error, Invalid | NotFound | TooLarge) else EXIT_FAILURE


@contextmanager
def reported_failures() -> Iterator[None]:
    """Turns what a user can put right into lines on standard error and an exit status, with no traceback."""
    try:
        yield
    except Refusal as refusal:
        for problem in refusal.problems:
            print(problem, file=sys.stderr)
        # An unknown outcome is not the input's fault: the same command may work next time.
        raise typer.Exit(EXIT_FAILURE if refusal.code == "unavailable" else EXIT_BAD_INPUT) from None
    except DuelineError as error:
        print(printable(str(error)), file=sys.stderr)
        raise typer.Exit(exit_status_of(error)) from None
    except (BrokerError, StoreError) as error:
        print(error, file=sys.stderr)
        raise typer.Exit(EXIT_FAILURE) from None
