"""`dueline logs`: prints what a run wrote."""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from ...messages.log_text import HarmlessStream
from ...messages.logs import LogPage
from ...messages.names import parent_id_of, parse_run_id
from ...messages.scalars import printable
from ...messages.states import OPEN_STATES
from ..completion import NameOrRunArgument
from ..connection import Target, online
from ..options import option, switch
from ..output import print_json

_TIME_FORMS = (
    'A due time, as for `why`: "02:00", "yesterday 2pm", "3h ago". Without it, the run that was sent last.'
)


@online
def logs(
    target: Target,
    name: NameOrRunArgument,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TIME]", help=_TIME_FORMS)] = None,
    follow: Annotated[
        bool, switch("--follow", "Go on printing, through retries, until the run is over.", short="-f")
    ] = False,
    step: Annotated[
        str | None, option("--step", "NAME", "Only this step.", show_default="all, in their order")
    ] = None,
    try_number: Annotated[
        int | None,
        option("--try", "NUMBER", "Only this try.", min=1, show_default="the latest that has output"),
    ] = None,
    raw: Annotated[
        bool, switch("--raw", "Keep colours and control characters as the job wrote them.")
    ] = False,
    as_json: Annotated[bool, switch("--json", "Print a line of JSON for each page.")] = False,
) -> None:
    """Print what a run wrote."""
    time = " ".join(words) if words else None
    # With a time it is a name, however much it looks like an id.
    run_id = name if time is None and parse_run_id(name) else None
    with target.client() as client:
        pages = client.iter_log(
            None if run_id else name, time, run_id=run_id, step=step, try_number=try_number, follow=follow
        )
        if as_json:
            for page in pages:
                print_json(page)
                sys.stdout.flush()
        else:
            _print(pages, raw=raw, asked_id=run_id, is_one_step=step is not None)


def _print(pages: Iterable[LogPage], *, raw: bool, asked_id: str | None, is_one_step: bool) -> None:
    """Prints the output, and on standard error which run and try it belongs to."""
    stream, shown_try, last_text = HarmlessStream(), None, "\n"

    def write(text: str) -> None:
        nonlocal last_text
        last_text = text or last_text
        sys.stdout.buffer.write(text.encode("utf-8" if raw else sys.stdout.encoding, "backslashreplace"))
        sys.stdout.flush()

    def end_try() -> None:
        write(stream.finish())
        if not (raw or last_text.endswith("\n")):
            write("\n")

    for page in pages:
        if page.parts and (page.run_id, page.try_number) != shown_try:
            end_try()
            if page.run_id != asked_id or page.tries != [1]:
                _note(_heading(page))
            shown_try = page.run_id, page.try_number
        write(page.text if raw else stream.feed(page.text))
    end_try()
    if shown_try is None:
        is_whole = page.step is not None and not is_one_step and page.run_id != asked_id
        _note(f"No step of {parent_id_of(page.run_id)} has output." if is_whole else _why_empty(page))


def _heading(page: LogPage) -> str:
    others = ", ".join(str(number) for number in page.tries if number != page.try_number)
    heading = f"{page.run_id}, try {page.try_number}" + (f" (--try also has {others})" if others else "")
    return f"{page.step}: {heading}" if page.step else heading


def _why_empty(page: LogPage) -> str:
    subject = f"Try {page.try_number} of {page.run_id}" if page.tries else page.run_id
    if page.state in ("skipped", "missed"):
        return f"{page.run_id} has no output, since it was {page.state}. `dueline why` gives the reason."
    if page.state in OPEN_STATES:
        return f"{subject} has no output so far. The run is {page.state}, and --follow waits for more."
    return f"{subject} has no output: it printed nothing, its worker sent no log, or the log has been pruned."


def _note(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
