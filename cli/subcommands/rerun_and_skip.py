"""`dueline rerun` and `skip`."""

import sys
from typing import Annotated

import typer

from ...messages.amounts import counted
from ...messages.errors import Refusal
from ...messages.names import parse_run_id
from ...messages.plain_words import ending_words
from ...messages.repairs import PlannedRun, SkipResult
from ...messages.scalars import printable
from ...messages.states import OPEN_STATES
from ..completion import NameArgument, NameOrRunArgument
from ..connection import Target, online
from ..options import DryRunOption, JsonOption, NoteOption, option, switch
from ..output import print_json, print_table

_TIME_FORMS = 'In the schedule\'s zone unless it has an offset: "02:00", "yesterday", "2030-01-31 14:00".'


@online
def rerun(
    target: Target,
    name: NameOrRunArgument,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TIME]", help=_TIME_FORMS)] = None,
    steps: Annotated[
        list[str] | None,
        option("--step", "STEP", "Run this step again even if it succeeded, and all after it."),
    ] = None,
    downstream: Annotated[
        bool, switch("--downstream", "Also run every dependant that used or missed this time, in order.")
    ] = False,
    note: NoteOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run one due time again, and print the ids of the runs."""
    # With a time it is a name, however much it looks like an id.
    if not words and parse_run_id(name) is None:
        raise Refusal('TIME: is missing; give a due time, such as "02:00" or "yesterday", or a run\'s id')
    schedule, time, run_id = (name, " ".join(words), None) if words else (None, None, name)
    with target.client() as client:
        result = client.rerun(
            schedule, time, run_id=run_id, steps=steps, downstream=downstream, dry_run=dry_run, note=note
        )
    if as_json:
        print_json(result)
    elif dry_run:
        print_table(("Would run", "Steps", "In place of"), map(_row, result.runs))
    else:
        print("\n".join(map(printable, result.run_ids)))
    if result.left_out:
        print(
            f"Left out: {counted(result.left_out, 'run')} in namespaces that you may not operate.",
            file=sys.stderr,
        )


@online
def skip(
    target: Target,
    name: NameArgument,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TIME]", help=f"{_TIME_FORMS} Without it, the next due time."),
    ] = None,
    note: NoteOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Leave out one due time: it will not run, and nothing waits for it."""
    with target.client() as client:
        result = client.skip(name, " ".join(words) if words else None, note=note, dry_run=dry_run)
    if as_json:
        print_json(result)
    else:
        print(printable(f"{'Would skip' if dry_run else 'Skipped'} {result.run_id}{_which(result)}."))


def _row(run: PlannedRun) -> tuple[str, ...]:
    replaced = "nothing: it is still waiting" if run.is_waiting else run.rerun_of or "nothing: it had no run"
    return run.run_id, ", ".join(run.steps or ["all"]), replaced


def _which(result: SkipResult) -> str:
    state = result.earlier_state
    if state is None:
        return ""
    return ", which was waiting" if state in OPEN_STATES else f", which {ending_words(state)}"
