"""`dueline pause`, `resume` and `delete`, of schedules by name or by label."""

import sys
from typing import Annotated

import typer

from ...messages.amounts import counted
from ...messages.errors import Refusal
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import ALL_NAMESPACES, DEFAULT_NAMESPACE, schedule_key
from ...messages.scalars import printable
from ...sdk import Client
from ..bulk import YesOption, confirm_deletion, report_failures, send_in_batches
from ..completion import NamesArgument
from ..connection import Target, online
from ..options import JsonOption, LabelOption, labels_of, option, switch
from ..output import print_json
from ..progress import read_all

NoteOption = Annotated[str | None, option("--note", "TEXT", "Why, for whoever looks next.")]


@online
def pause(
    target: Target,
    names: NamesArgument = None,
    label: LabelOption = None,
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop the automatic starts of schedules. Runs in progress go on."""
    with target.client() as client:
        # One that is already paused keeps the note that says why.
        chosen = _chosen(client, target, names, label, unless_paused_is=True)
        _change(client, target, chosen, {"type": "pause", "note": note}, "Paused", as_json)


@online
def resume(
    target: Target,
    names: NamesArgument = None,
    label: LabelOption = None,
    note: NoteOption = None,
    catch_up: Annotated[bool, switch("--catch-up", "Run each time of the pause too, in order.")] = False,
    as_json: JsonOption = False,
) -> None:
    """End the pause of schedules."""
    with target.client() as client:
        chosen = _chosen(client, target, names, label, unless_paused_is=False)
        _change(
            client, target, chosen, {"type": "resume", "note": note, "catch_up": catch_up}, "Resumed", as_json
        )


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
        _change(client, target, chosen, {"type": "delete_schedule", "note": note}, "Deleted", as_json)


def _chosen(
    client: Client,
    target: Target,
    names: list[str] | None,
    label: list[str] | None,
    unless_paused_is: bool | None = None,
) -> list[tuple[str, str]]:
    """Returns the namespace and name of each schedule that the names or the labels select."""
    if bool(names) == bool(label):
        raise Refusal("expected either the names of schedules or --label")
    if names:
        return [(target.namespace or DEFAULT_NAMESPACE, name) for name in dict.fromkeys(names)]
    found = read_all("Finding", client.iter_schedules(labels=labels_of(label), limit=MAX_PAGE_ITEMS))
    if not found:
        raise Refusal("--label: no schedule matches", code="not_found")
    return [(each.namespace, each.schedule) for each in found if each.paused is not unless_paused_is]


def _change(
    client: Client,
    target: Target,
    chosen: list[tuple[str, str]],
    command: dict[str, object],
    done: str,
    as_json: bool,
) -> None:
    commands = [{**command, "namespace": namespace, "schedule": name} for namespace, name in chosen]
    outcomes = send_in_batches(client, done, commands)
    if as_json:
        print_json([outcome.as_json() for outcome in outcomes])
    elif not outcomes:
        print("Every schedule that matches is in that state already.")
    else:
        for namespace, name, error in outcomes:
            if error is None:
                print(printable(f"{done} {_shown(target, namespace, name)}"))
    raise typer.Exit(report_failures(outcomes))


def _shown(target: Target, namespace: str, name: str) -> str:
    return schedule_key(namespace, name) if target.namespace == ALL_NAMESPACES else name
