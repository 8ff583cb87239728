"""`dueline backfill`: runs a schedule's past due times, or lists them."""

import sys
from collections import Counter
from datetime import datetime
from itertools import islice
from typing import Annotated, get_args

import typer

from ...messages.amounts import counted
from ...messages.errors import Refusal, unknown
from ...messages.instants import format_instant
from ...messages.scalars import printable
from ...messages.states import BackfillScope
from ...runners.backfill import SUCCESSES, BackfillSpan, await_outcomes, backfill_span
from ...sdk import Client
from ..completion import NameArgument
from ..connection import Target, online
from ..options import DryRunOption, JsonOption, NoteOption, OverlapOption, option, switch
from ..output import print_json, print_table
from ..periods import span_of
from ..progress import progress_bar
from .trigger_and_cancel import overlap_of

_SCOPES: dict[str, BackfillScope] = {scope: scope for scope in get_args(BackfillScope)}


@online
def backfill(
    target: Target,
    name: NameArgument,
    from_text: Annotated[
        str,
        option(
            "--from",
            "TIME",
            'A date or time in the schedule\'s zone, a month, "yesterday", or a time ago (7d).',
            envvar="DUELINE_BACKFILL_FROM",
        ),
    ],
    to_text: Annotated[
        str,
        option(
            "--to",
            "TIME",
            'As --from, or "now". A day or a month is included whole.',
            envvar="DUELINE_BACKFILL_TO",
        ),
    ],
    only: Annotated[
        str,
        option(
            "--only",
            "all|unsuccessful",
            "unsuccessful leaves out times that have succeeded or have a run open.",
        ),
    ] = "all",
    overlap: OverlapOption = None,
    ignore_upstream: Annotated[
        bool, switch("--ignore-upstream", "Do not wait for the upstreams in `after`.")
    ] = False,
    note: NoteOption = None,
    dry_run: DryRunOption = False,
    limit: Annotated[int, option("--limit", "N", "Times that a dry run lists; 0 is all.", min=0)] = 20,
    wait: Annotated[
        bool, switch("--wait", "Wait, and fail unless every run succeeds.", envvar="DUELINE_BACKFILL_WAIT")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run the due times of a span, both ends included and up to now, and print the backfill's id."""
    policy, scope = overlap_of(overlap), _SCOPES.get(only)
    if scope is None:
        raise Refusal(f"--only: {unknown(only, _SCOPES)}")
    with target.client() as client:
        span = backfill_span(
            client.describe(name),
            lambda now: (span_of(from_text, "--from", now)[0], span_of(to_text, "--to", now)[1]),
        )
        if span.left_out:
            _warn_of_future(span.left_out)
        if dry_run:
            _preview(client, span, scope, limit, as_json)
            return
        if not span.size:
            which = " that has come" if span.left_out else ""
            raise Refusal(f"--from, --to: the schedule has no due time between them{which}")
        started = client.start_backfill(
            name,
            span.first,
            span.last,
            overlap=policy,
            note=note,
            only=scope,
            ignore_upstream=ignore_upstream,
        )
        backfill_id = started.backfill_id
        if started.left_out:  # the node's clock is behind this machine's
            _warn_of_future(started.left_out)
            span = span.without_last(started.left_out)
        if not as_json:
            print(printable(backfill_id), flush=True)
        if wait:
            _report(backfill_id, span, _wait(client, span, scope, backfill_id), as_json)
        elif as_json:
            print_json({"backfill_id": backfill_id, **_left_out(span)})


def _left_out(span: BackfillSpan) -> dict[str, int]:
    return {"left_out": span.left_out} if span.left_out else {}


def _warn_of_future(count: int) -> None:
    print(f"warning: this leaves out {counted(count, 'due time')} of the future", file=sys.stderr)


def _preview(client: Client, span: BackfillSpan, scope: BackfillScope, limit: int, as_json: bool) -> None:
    ledger = span.runs(client) if scope == "unsuccessful" else ()
    settled = span.settled_times(ledger)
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


def _wait(client: Client, span: BackfillSpan, scope: BackfillScope, backfill_id: str) -> Counter[str]:
    try:
        with progress_bar("Backfilling", span.size) as show:
            return await_outcomes(client, span, scope, backfill_id, show)
    except BaseException:
        print(
            printable(f"Stopped waiting, but {backfill_id} goes on unless it is cancelled."), file=sys.stderr
        )
        raise


def _report(backfill_id: str, span: BackfillSpan, outcomes: Counter[str], as_json: bool) -> None:
    is_success = outcomes.keys() <= SUCCESSES
    if as_json:
        print_json({"backfill_id": backfill_id, "ok": is_success, "runs": dict(outcomes), **_left_out(span)})
    else:
        parts = (f"{count:,} {state.replace('_', ' ')}" for state, count in outcomes.most_common())
        print(f"{', '.join(parts) or 'No time needed a run'}.")
    raise typer.Exit(0 if is_success else 1)
