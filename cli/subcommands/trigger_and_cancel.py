"""`dueline trigger` and `cancel`."""

import json
from typing import Annotated, NoReturn

import typer

from ...messages.definition import Overlap
from ...messages.errors import Refusal
from ...messages.requests import read_overlap
from ...messages.scalars import printable
from ..completion import NameArgument
from ..connection import Target, online
from ..options import JsonOption, NoteOption, OverlapOption, option, switch
from ..output import print_json


@online
def trigger(
    target: Target,
    name: NameArgument,
    input_json: Annotated[str | None, option("--input", "JSON", "In place of the schedule's.")] = None,
    overlap: OverlapOption = None,
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start one run now, even of a paused schedule, and print its id."""
    value, policy = _read_input(input_json), overlap_of(overlap)
    with target.client() as client:
        run_id = client.trigger(name, input=value, overlap=policy, note=note)
    if as_json:
        print_json({"run_id": run_id})
    else:
        print(printable(run_id))


@online
def cancel(
    target: Target,
    identifier: Annotated[str, typer.Argument(metavar="ID", help="A run's id, or a backfill's.")],
    terminate: Annotated[bool, switch("--terminate", "Close the run even if its worker is silent.")] = False,
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask a run to stop, or drop what a backfill has not yet sent."""
    with target.client() as client:
        client.cancel_run(identifier, terminate=terminate, note=note)
    if as_json:
        print_json({"id": identifier, "terminate": terminate})
    else:
        print(printable(f"Asked {identifier} to stop."))


def overlap_of(written: str | None) -> Overlap | None:
    return None if written is None else read_overlap(written)


def _read_input(written: str | None) -> object:
    try:
        return None if written is None else json.loads(written, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        raise Refusal(
            f"""--input: expected JSON, such as '{{"region": "eu"}}' or '"eu"': {error}"""
        ) from None


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
