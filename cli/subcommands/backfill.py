"""`dueline backfill`."""

import sys
import time
from collections import Counter
from datetime import datetime
from itertools import islice
from typing import Annotated, get_args

import typer

from ...messages.amounts import counted
from ...messages.errors import Refusal, unknown
from ...messages.instants import format_instant
from ...messages.scalars import printable
from ...messages.states import OPEN_STATES, BackfillScope
from ...sdk import Client, NotFound
from ..completion import NameArgument
from ..connection import Target, online
from ..options import DryRunOption, JsonOption
from ..output import print_json, print_table
from ..progress import progress_bar
from .backfill_span import SUCCESSES, BackfillSpan, read_span
from .trigger_and_cancel import OverlapOption, overlap_of

_POLL_SECONDS = 0.5
_NEVER_STARTED = "never_started"
_SCOPES: dict[str, BackfillScope] = {scope: scope for scope in get_args(BackfillScope)}


@online
def backfill(
    target: Target,
    name: NameArgument,
    from_text: Annotated[
        str,
        typer.Option(
            "--from",
            envvar="DUELINE_BACKFILL_FROM",
            metavar="TIME",
            help='A date or time in the schedule\'s zone, a month, "yesterday", or a time ago (7d).',
        ),
    ],
    to_text: Annotated[
        str,
        typer.Option(
            "--to",
            envvar="DUELINE_BACKFILL_TO",
            metavar="TIME",
            help='As --from, or "now". A day or a month is included whole.',
        ),
    ],
    only: Annotated[
        str,
        typer.Option(
            envvar="DUELINE_ONLY",
            metavar="all|unsuccessful",
            help="unsuccessful leaves out times that have succeeded or have a run open.",
        ),
    ] = "all",
    overlap: OverlapOption = None,
    dry_run: DryRunOption = False,
    limit: Annotated[
        int,
        typer.Option(
            envvar="DUELINE_LIMIT", metavar="N", min=0, help="Times that a dry run lists; 0 is all."
        ),
    ] = 20,
    wait: Annotated[
        bool,
        typer.Option(
            "--wait", envvar="DUELINE_BACKFILL_WAIT", help="Wait, and fail unless every run succeeds."
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run the due times of a span, both ends included and up to now, and print the backfill's id."""
    policy, scope = overlap_of(overlap), _SCOPES.get(only)
    if scope is None:
        raise Refusal(f"--only: {unknown(only, _SCOPES)}")
    with target.client() as client:
        span = read_span(client.describe(name), from_text, to_text)
        if span.left_out:
            _warn_of_future(span.left_out)
        if dry_run:
            _preview(client, span, scope, limit, as_json)
            return
        if not span.size:
            which = " that has come" if span.left_out else ""
            raise Refusal(f"--from, --to: the schedule has no due time between them{which}")
        started = client.start_backfill(name, span.first, span.last, overlap=policy, only=scope)
        backfill_id = started.backfill_id
        if started.left_out:  # the node's clock is behind this machine's
            _warn_of_future(started.left_out)
            span = span.without_last(started.left_out)
        if not as_json:
            print(printable(backfill_id), flush=True)
        if wait:
            _report(backfill_id, span, _await_outcomes(client, span, scope, backfill_id), as_json)
        elif as_json:
            print_json({"backfill_id": backfill_id, **_left_out(span)})


def _left_out(span: BackfillSpan) -> dict[str, int]:
    return {"left_out": span.left_out} if span.left_out else {}


def _warn_of_future(count: int) -> None:
    print(f"warning: this leaves out {counted(count, 'due time')} of the future", file=sys.stderr)


def _preview(client: Client, span: BackfillSpan, scope: BackfillScope, limit: int, as_json: bool) -> None:
    ledger = span.runs(client) if scope == "unsuccessful" else ()
    settled = {int(run.nominal_time.timestamp()) for run in ledger if span.is_settled_by(run)}
    count = span.size - len(settled)
    times = list(islice((each for each in span.times() if each not in settled), limit or None))
    if as_json:
        print_json({"count": count, "times": [format_instant(each) for each in times], **_left_out(span)})
        return
    if times:
        local = (f"{datetime.fromtimestamp(each, span.table.zone):%a %Y-%m-%d %H:%M:%S %Z}" for each in times)
        print_table(("Schedule's time", "UTC"), zip(local, map(format_instant, times), strict=True))
    listed = f"; the first {len(times):,} are listed" if len(times) < count else ""
    print(f"{counted(count, 'run')} would start{listed}.")


def _await_outcomes(
    client: Client, span: BackfillSpan, scope: BackfillScope, backfill_id: str
) -> Counter[str]:
    try:
        with progress_bar("Backfilling", span.size) as show:
            while True:
                left = _times_left(client, span, backfill_id)
                show(span.size - left)
                if (
                    not left
                    and not (outcomes := _outcomes(client, span, scope, backfill_id)).keys() & OPEN_STATES
                ):
                    return outcomes
                time.sleep(_POLL_SECONDS)
    except BaseException:
        print(
            printable(f"Stopped waiting, but {backfill_id} goes on unless it is cancelled."), file=sys.stderr
        )
        raise


def _times_left(client: Client, span: BackfillSpan, backfill_id: str) -> int:
    """From `describe`, which costs the same however long the backfill is."""
    try:
        found = client.describe(span.schedule)
    except NotFound:
        return 0  # deleted, but its runs in progress still close in the ledger
    left = sum(run.backfill_id == backfill_id for run in found.running + found.buffer)
    for each in found.backfills:
        if each.backfill_id == backfill_id:
            cursor = int(each.cursor.timestamp()) if each.cursor else span.first - 1
            left += max(1, span.table.count_between(cursor, span.last))
    return left


def _outcomes(client: Client, span: BackfillSpan, scope: BackfillScope, backfill_id: str) -> Counter[str]:
    """Its runs by state, and the times that a cancellation or a deletion kept from becoming runs."""
    outcomes: Counter[str] = Counter()
    covered = set()
    for run in span.runs(client):
        if is_own := run.backfill_id == backfill_id:
            outcomes[run.state] += 1
        if is_own or (scope == "unsuccessful" and span.is_settled_by(run)):
            covered.add(run.nominal_time)
    return outcomes + Counter({_NEVER_STARTED: span.size - len(covered)})


def _report(backfill_id: str, span: BackfillSpan, outcomes: Counter[str], as_json: bool) -> None:
    is_success = outcomes.keys() <= SUCCESSES
    if as_json:
        print_json({"backfill_id": backfill_id, "ok": is_success, "runs": dict(outcomes), **_left_out(span)})
    else:
        parts = (f"{count:,} {state.replace('_', ' ')}" for state, count in outcomes.most_common())
        print(f"{', '.join(parts) or 'No time needed a run'}.")
    raise typer.Exit(0 if is_success else 1)
