"""`dueline pause`, `resume` and `delete`, of schedules by name or by label."""

import sys
import time
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from ...messages.amounts import counted
from ...messages.errors import Refusal, quoted
from ...messages.instants import to_datetime
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import ALL_NAMESPACES, DEFAULT_NAMESPACE, schedule_key
from ...messages.scalars import printable
from ...sdk import Client, Invalid, NotFound, ScheduleSummary
from ..bulk import Outcome, YesOption, confirm, confirm_deletion, report_failures, send_in_batches
from ..completion import NamesArgument
from ..connection import Target, online
from ..future_times import FUTURE_FORMS, future_time
from ..options import DryRunOption, JsonOption, LabelOption, NoteOption, labels_of, option, switch
from ..output import local_time, print_json
from ..progress import read_all

_NOTHING_TO_DO = "Every schedule that matches is in that state already."


@online
def pause(
    target: Target,
    names: NamesArgument = None,
    label: LabelOption = None,
    note: NoteOption = None,
    until: Annotated[
        str | None, option("--until", "TIME", f"When it ends. {FUTURE_FORMS}", envvar="DUELINE_PAUSE_UNTIL")
    ] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Stop the automatic starts of schedules. Runs in progress go on."""
    now = time.time()
    end = None if until is None else future_time(until, "--until", now)
    if end is not None and end <= now:
        raise Refusal(f"--until: {local_time(to_datetime(end))} has passed")
    ending = "" if end is None else f" until {local_time(to_datetime(end))}"

    def is_changed(each: ScheduleSummary) -> bool:
        """Leaves out one that stays paused for long enough, so that it keeps the note that says why."""
        if each.paused_until is None:
            return not each.paused
        return end is None or each.paused_until.timestamp() < end

    with target.client() as client:
        if dry_run:
            found, failures = _read(client, target, names, label)
            changed = [
                each for each in found if is_changed(each) or (names and note not in (None, each.note))
            ]
            _show_dry_run(target, changed, failures, "pause", ending, as_json)
        chosen = _chosen(client, target, names, label, is_changed)
        _change(
            client, target, chosen, {"type": "pause", "note": note, "until": end}, "Paused", as_json, ending
        )


@online
def resume(
    target: Target,
    names: NamesArgument = None,
    label: LabelOption = None,
    note: NoteOption = None,
    paused_with: Annotated[
        str | None, option("--paused-with", "NOTE", "Only the pauses that have this note and no other.")
    ] = None,
    catch_up: Annotated[bool, switch("--catch-up", "Run each time of the pause too, in order.")] = False,
    dry_run: DryRunOption = False,
    yes: Annotated[
        bool, switch("--yes", "Do not ask, even if the pauses' notes differ.", short="-y")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """End the pause of schedules. For several, it prints each pause's note first."""
    with target.client() as client:
        chosen = _chosen(client, target, names, None) if names and not label and paused_with is None else []
        if dry_run or len(chosen) != 1:
            found, failures = _read(client, target, names, label)
            paused = [each for each in found if each.paused]
            if paused_with is not None:
                paused = _paused_only_with(target, paused, paused_with)
            if dry_run:
                _show_dry_run(target, paused, failures, "resume", "", as_json)
            if failures and not chosen:
                raise typer.Exit(report_failures(failures))
            _review_notes(target, paused, may_ask=not yes)
            chosen = chosen or [(each.namespace, each.schedule) for each in paused]
        command: dict[str, object] = {"type": "resume", "note": note, "catch_up": catch_up}
        _change(client, target, chosen, command, "Resumed", as_json)


@online
def delete(
    target: Target,
    names: NamesArgument = None,
    label: LabelOption = None,
    note: NoteOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove schedules. Their ledger is kept, and runs in progress finish. By label, it asks first."""
    with target.client() as client:
        chosen = _chosen(client, target, names, label)
        if label and not yes:
            for namespace, name in chosen:
                print(printable(f"- {_shown(target, namespace, name)}"), file=sys.stderr)
            confirm_deletion(counted(len(chosen), "schedule"))
        if names:
            _warn_of_dependants(client, chosen)
        _change(client, target, chosen, {"type": "delete_schedule", "note": note}, "Deleted", as_json)


def _warn_of_dependants(client: Client, deleted: list[tuple[str, str]]) -> None:
    for namespace, name in deleted:
        try:
            dependants = client.describe(name).dependants
        except (NotFound, Invalid):
            continue  # the deletion reports it
        for each in dependants:
            if (each.namespace, each.schedule) not in deleted:
                key = schedule_key(each.namespace, each.schedule)
                shown = each.schedule if each.namespace == namespace else key
                warning = f"warning: {shown} runs after {name}, so it will wait and miss its times"
                print(printable(warning), file=sys.stderr)


def _chosen(
    client: Client,
    target: Target,
    names: list[str] | None,
    label: list[str] | None,
    is_wanted: Callable[[ScheduleSummary], bool] = lambda _: True,
) -> list[tuple[str, str]]:
    """Returns the namespace and name of each schedule that is named, or has the labels and is wanted."""
    if names and not label:
        return [(target.namespace or DEFAULT_NAMESPACE, name) for name in dict.fromkeys(names)]
    found, _ = _read(client, target, names, label)
    return [(each.namespace, each.schedule) for each in found if is_wanted(each)]


def _read(
    client: Client, target: Target, names: list[str] | None, label: list[str] | None
) -> tuple[list[ScheduleSummary], list[Outcome]]:
    """Returns the schedules that the names or the labels select, and a failure for each bad name."""
    if bool(names) == bool(label):
        raise Refusal("expected either the names of schedules or --label")
    if label:
        found = read_all("Finding", client.iter_schedules(labels=labels_of(label), limit=MAX_PAGE_ITEMS))
        if not found:
            raise Refusal("--label: no schedule matches", code="not_found")
        return found, []
    found, failures = [], []
    for name in dict.fromkeys(names or ()):
        try:
            found.append(client.describe(name))
        except (NotFound, Invalid) as error:
            failures.append(Outcome(target.namespace or DEFAULT_NAMESPACE, name, error))
    return found, failures


def _paused_only_with(target: Target, paused: list[ScheduleSummary], note: str) -> list[ScheduleSummary]:
    """Returns those whose pause has no note but this one, and says which others stay paused."""
    matching = []
    for each in paused:
        if {*each.earlier_notes, each.note} == {note}:
            matching.append(each)
        else:
            name = _shown(target, each.namespace, each.schedule)
            print(printable(f"{name} stays {_pause_words(each)}"), file=sys.stderr)
    if paused and not matching:
        raise Refusal(f"--paused-with: no pause has only the note {quoted(note)}", code="not_found")
    return matching


def _review_notes(target: Target, paused: list[ScheduleSummary], *, may_ask: bool) -> None:
    """Prints the pauses' notes, and at a terminal asks before pauses for different reasons are ended."""
    reasons = {note for each in paused for note in (*each.earlier_notes, each.note)}
    if reasons != {None}:
        for each in paused:
            name = _shown(target, each.namespace, each.schedule)
            print(printable(f"{name} is {_pause_words(each)}"), file=sys.stderr)
    if len(reasons) > 1 and may_ask and sys.stdin.isatty():
        print("The notes differ. `--paused-with NOTE` would resume only some.", file=sys.stderr)
        confirm(f"Resume {counted(len(paused), 'schedule')}?")


def _pause_words(schedule: ScheduleSummary) -> str:
    until = f" until {local_time(schedule.paused_until)}" if schedule.paused_until else ""
    notes = " and then ".join(f'"{note}"' for note in (*schedule.earlier_notes, schedule.note) if note)
    return f"paused{until}, with {f'the note {notes}' if notes else 'no note'}"


def _show_dry_run(
    target: Target,
    changed: list[ScheduleSummary],
    failures: list[Outcome],
    verb: str,
    ending: str,
    as_json: bool,
) -> NoReturn:
    if as_json:
        planned = [
            Outcome(each.namespace, each.schedule).as_json()
            | {"note": each.note, "earlier_notes": each.earlier_notes, "paused_until": each.paused_until}
            for each in changed
        ]
        print_json([each | {"dry_run": True} for each in (*planned, *map(Outcome.as_json, failures))])
    elif not (changed or failures):
        print(_NOTHING_TO_DO)
    for each in () if as_json else changed:
        present = f", which is {_pause_words(each)}" if each.paused else ""
        print(printable(f"Would {verb} {_shown(target, each.namespace, each.schedule)}{ending}{present}"))
    raise typer.Exit(report_failures(failures))


def _change(
    client: Client,
    target: Target,
    chosen: list[tuple[str, str]],
    command: dict[str, object],
    done: str,
    as_json: bool,
    ending: str = "",
) -> None:
    commands = [{**command, "namespace": namespace, "schedule": name} for namespace, name in chosen]
    outcomes = send_in_batches(client, done, commands)
    if as_json:
        print_json([outcome.as_json() for outcome in outcomes])
    elif not outcomes:
        print(_NOTHING_TO_DO)
    for namespace, name, error, warning in () if as_json else outcomes:
        if error is None:
            # A warning may say that the pause has another end.
            print(printable(f"{done} {_shown(target, namespace, name)}{'' if warning else ending}"))
        if warning:
            print(printable(f"warning: {warning}"), file=sys.stderr)
    raise typer.Exit(report_failures(outcomes))


def _shown(target: Target, namespace: str, name: str) -> str:
    return schedule_key(namespace, name) if target.namespace == ALL_NAMESPACES else name
