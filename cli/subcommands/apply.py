"""`dueline apply`: make a namespace match a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.text import Text

from ...definitions.schedule_file import ScheduleFile, load_schedule_file
from ...messages.amounts import counted
from ...messages.errors import Refusal, quoted
from ...messages.limits import MAX_PAGE_ITEMS
from ...sdk import Client, Conflict
from ..bulk import Outcome, report_failures, send_in_lists
from ..confirmation import YesOption, confirm_deletion
from ..connection import Target, online
from ..options import DryRunOption, JsonOption
from ..output import as_written, console, print_json, text
from ..progress import gathered
from .apply_plan import Action, Step, plan
from .check_and_preview import FileArgument

_MARKS: dict[Action, tuple[str, str]] = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "delete": ("-", "red"),
}
# Beyond this, the keys of new schedules would only be the file again, and would bury the edits.
_MAX_CREATIONS_IN_FULL = 20
_CHANGED_MEANWHILE = "was changed by someone else meanwhile, and is left as it is; apply again to see how"


@online
def apply(
    target: Target,
    file: FileArgument,
    dry_run: DryRunOption = False,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune", envvar="DUELINE_PRUNE", help="Delete the namespace's schedules that the file lacks."
        ),
    ] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Create and edit the schedules of a file, showing what changes."""
    loaded = load_schedule_file(file)
    if target.namespace not in (None, loaded.namespace):
        raise Refusal(
            f"--namespace: is {quoted(target.namespace)}, but {file} is for {quoted(loaded.namespace)}; "
            "a file names its own, with the key namespace"
        )
    with target.client() as client:
        existing = gathered(
            "Reading", client.iter_schedules(namespace=loaded.namespace, limit=MAX_PAGE_ITEMS)
        )
        steps = plan(loaded, existing, prune=prune)
        deletions = sum(step.action == "delete" for step in steps)
        must_ask = deletions > 0 and not (yes or dry_run)
        if (must_ask or not as_json) and (lines := list(_diff(steps))):
            console(stderr=as_json).print(Text("\n").join(lines), soft_wrap=True)
        if must_ask:
            confirm_deletion(f"{counted(deletions, 'schedule')} from the namespace {loaded.namespace}")
        outcomes = [] if dry_run else _carry_out(client, loaded, steps)
    if as_json:
        print_json(_report(loaded.namespace, steps, outcomes, dry_run))
    else:
        print(_summary(loaded.namespace, steps, outcomes, dry_run))
    raise typer.Exit(report_failures(outcomes))


def _carry_out(client: Client, file: ScheduleFile, steps: Sequence[Step]) -> list[Outcome]:
    puts = [
        {
            "type": "put_schedule",
            "namespace": file.namespace,
            "schedule": step.schedule,
            "definition": file.tables[step.schedule],
            "conflict_token": step.conflict_token,
        }
        for step in steps
        if step.action in ("create", "update")
    ]
    outcomes = [
        each._replace(error=Conflict(_CHANGED_MEANWHILE)) if _is_stale(each) else each
        for each in send_in_lists(client, "Applying", puts)
    ]
    unwanted = [step.schedule for step in steps if step.action == "delete"]
    # A renamed schedule must not lose its old self when its new one was refused.
    if any(outcome.error for outcome in outcomes):
        kept = Conflict("was not deleted, since another change failed")
        return outcomes + [Outcome(file.namespace, name, kept) for name in unwanted]
    pruning = {"type": "delete_schedule", "namespace": file.namespace, "note": "pruned by dueline apply"}
    return outcomes + send_in_lists(client, "Pruning", [pruning | {"schedule": name} for name in unwanted])


def _is_stale(outcome: Outcome) -> bool:
    """A put is `not_found` only if it has a token and its schedule has been deleted since."""
    return outcome.error is not None and outcome.error.code in ("conflict", "not_found")


def _diff(steps: Sequence[Step]) -> Iterator[Text]:
    in_full = sum(step.action == "create" for step in steps) <= _MAX_CREATIONS_IN_FULL
    for step in steps:
        if step.action == "unchanged":
            continue
        mark, colour = _MARKS[step.action]
        yield text(f"{mark} {step.schedule}", f"bold {colour}")
        for change in step.changes if in_full or step.action == "update" else ():
            if change.old is not None:
                yield text(f"    - {change.key} = {as_written(change.old)}", "red")
            if change.new is not None:
                yield text(f"    + {change.key} = {as_written(change.new)}", "green")


def _summary(namespace: str, steps: Sequence[Step], outcomes: Sequence[Outcome], dry_run: bool) -> str:
    failed = {outcome.schedule for outcome in outcomes if outcome.error}
    counts = Counter(step.action for step in steps if step.schedule not in failed)
    parts = [f"{counts[action]:,} {f'to {action}' if dry_run else f'{action}d'}" for action in _MARKS]
    parts.append(f"{counts['unchanged']:,} unchanged")
    if failed:
        parts.append(f"{len(failed):,} failed")
    return f"{namespace}: {', '.join(parts)}." + (" This was a dry run." if dry_run else "")


def _report(namespace: str, steps: Sequence[Step], outcomes: Sequence[Outcome], dry_run: bool) -> object:
    errors = {outcome.schedule: outcome.as_json()["error"] for outcome in outcomes}
    schedules = [
        {"schedule": s.schedule, "action": s.action, "changes": s.changes, "error": errors.get(s.schedule)}
        for s in steps
    ]
    return {"namespace": namespace, "dry_run": dry_run, "schedules": schedules}
