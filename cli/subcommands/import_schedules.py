"""`dueline import`: prints a schedule file, and names on standard error whatever it could not carry over."""

import contextlib
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
import tzlocal

from ...definitions.documents import STANDARD_INPUT, read_document, read_text_file
from ...definitions.importers.crontab import Machine, import_crontab
from ...definitions.importers.imported import Imported
from ...definitions.importers.temporal import import_schedule
from ...messages.amounts import counted, written_duration
from ...messages.errors import Refusal, collecting, problems_of
from ...messages.zones import load_zone
from ..failures import reported_failures
from ..options import JsonOption, option, seconds_of, switch

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Print another scheduler's schedules as a schedule file.",
)


@app.command()
def crontab(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A crontab, or - for standard input.")],
    system: Annotated[
        bool | None,
        switch(
            "--system/--no-system",
            "Whether a user stands before each command, as in /etc/crontab.",
            envvar="DUELINE_SYSTEM",
            show_default="as the file looks",
        ),
    ] = None,
    supercronic: Annotated[
        bool | None,
        switch(
            "--supercronic/--no-supercronic",
            "Whether supercronic reads the file, and not cron.",
            envvar="DUELINE_SUPERCRONIC",
            show_default="if a line has six or seven time fields",
        ),
    ] = None,
    timezone: Annotated[
        str | None,
        option(
            "--timezone", "ZONE", "The zone of the machine on which cron runs.", show_default="this machine's"
        ),
    ] = None,
    home: Annotated[
        str | None,
        option(
            "--home",
            "FOLDER",
            "Where commands run, unless the file sets HOME.",
            show_default="the user's home",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a crontab's lines into schedules, and its commands into tasks."""
    with _printed(as_json) as imported:
        with problems_of("--timezone"):
            zone = load_zone(timezone).key if timezone else _local_zone(imported)
        if system is None and (
            file.absolute() == Path("/etc/crontab") or file.absolute().parent.name == "cron.d"
        ):
            system = True
        with problems_of(_label(file)):
            import_crontab(read_text_file(file), Machine(zone, home, system, supercronic), imported)


@app.command()
def celery(
    target: Annotated[str, typer.Argument(metavar="MODULE:APP", help="As given to celery -A.")],
    timeout: Annotated[
        str,
        option(
            "--timeout",
            "DURATION",
            "When to give up on a task and terminate it.",
            envvar="DUELINE_IMPORT_TIMEOUT",
        ),
    ] = "1h",
    as_json: JsonOption = False,
) -> None:
    """Turn an app's beat_schedule into schedules for its own workers. This runs the app's module."""
    with _printed(as_json) as imported:
        if not (seconds := seconds_of(timeout, "--timeout")):
            raise Refusal("--timeout: expected more than 0 seconds")
        if importlib.util.find_spec("celery") is None:
            raise Refusal("Celery is not installed here; run this command in the app's own environment")
        from ...definitions.importers.celery_beat import import_app

        with contextlib.redirect_stdout(sys.stderr):  # what the app prints is no part of the file
            import_app(target, seconds, imported)
        if imported.schedules:
            limit = f"{written_duration(seconds)} unless the task has a limit of its own"
            imported.note(None, f"unlike beat, Dueline terminates a task at its `timeout`: {limit}")


@app.command()
def temporal(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="The output of temporal schedule describe -o json, or - for standard input.",
        ),
    ],
    name: Annotated[
        str | None, option("--name", None, "The schedule's name.", show_default="the file's name")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn Temporal's schedules, one to a file, into Dueline's."""
    with _printed(as_json) as imported:
        if name and len(files) > 1:
            raise Refusal("--name: names one schedule, and there are several files")
        problems: list[str] = []
        for file in files:
            with collecting(problems, _label(file)):
                stem = file.stem if file.is_file() and file.parent != Path("/dev") else None
                import_schedule(read_document(file), name, stem, imported)
        if problems:
            raise Refusal(*problems)


@contextlib.contextmanager
def _printed(as_json: bool) -> Iterator[Imported]:
    """Yields an empty import to fill, and then prints it and its remarks."""
    imported = Imported()
    with reported_failures():
        yield imported
        written = imported.as_json() if as_json else imported.as_toml()
    sys.stdout.buffer.write(written.encode())  # a schedule file is UTF-8, whatever the locale
    sys.stdout.buffer.flush()
    left_out = f"; {imported.left_out_count:,} not imported" if imported.left_out_count else ""
    for line in (*imported.remarks, f"imported {counted(len(imported.schedules), 'schedule')}{left_out}"):
        print(line, file=sys.stderr)


def _label(file: Path) -> str:
    return "standard input" if file == STANDARD_INPUT else str(file)


def _local_zone(imported: Imported) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            zone = load_zone(tzlocal.get_localzone().key).key
    except (LookupError, ValueError, TypeError, OSError, Refusal):
        raise Refusal("is required, since this machine's zone has no name that can be found") from None
    imported.note(None, f"cron's zone is taken to be this machine's, {zone}; if it is not, add --timezone")
    return zone
