"""`dueline apply`: makes a namespace match a file."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.text import Text

from ...definitions.change_plan import Action, Change, KeyChange, plan
from ...definitions.file_graph import put_order
from ...definitions.schedule_file import ScheduleFile, load_schedule_file
from ...definitions.shared_plan import SharedChange, SharedPlan, plan_shared
from ...messages.amounts import counted
from ...messages.errors import Refusal, quoted
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.scalars import printable
from ...sdk import Client, Conflict
from ..bulk import Outcome, YesOption, confirm_deletion, report_failures, send_in_batches
from ..connection import Target, online
from ..options import DryRunOption, FileArgument, JsonOption, NoteOption, switch
from ..output import as_written, console, print_json, text
from ..progress import read_all

_MARKS: dict[Action, tuple[str, str]] = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "delete": ("-", "red"),
}
# Beyond this, the keys of new schedules would only be the file again, and would bury the edits.
_MAX_CREATIONS_IN_FULL = 20
_KEPT = "was not deleted, since another change failed"
_CHANGED_MEANWHILE = "was changed by someone else meanwhile, and is left as it is; apply again to see how"


@online
def apply(
    target: Target,
    file: FileArgument,
    dry_run: DryRunOption = False,
    prune: Annotated[bool, switch("--prune", "Delete what the namespace has and the file lacks.")] = False,
    note: NoteOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Create and edit the schedules, pools and windows of a file, showing what changes."""
    loaded = load_schedule_file(file)
    if target.namespace not in (None, loaded.namespace):
        raise Refusal(
            f"--namespace: is {quoted(target.namespace)}, but {file} is for {quoted(loaded.namespace)}; "
            "a file names its own, with the key namespace"
        )
    with target.client() as client:
        existing = read_all(
            "Reading", client.iter_schedules(namespace=loaded.namespace, limit=MAX_PAGE_ITEMS)
        )
        planned = plan(loaded, existing, prune=prune)
        shared, warnings = _plan_shared(client, loaded, prune=prune)
        deletions = _deletions(planned, shared)
        must_ask = bool(deletions) and not (yes or dry_run)
        if (must_ask or not as_json) and (lines := list(_diff(planned, shared))):
            console(stderr=as_json).print(Text("\n").join(lines), soft_wrap=True)
        kept = set() if prune else {each.schedule for each in existing}
        for warning in (*warnings, *_unknown_upstreams(loaded, kept)):
            print(printable(f"warning: {warning}"), file=sys.stderr)
        if must_ask:
            confirm_deletion(f"{deletions} from the namespace {loaded.namespace}")
        outcomes = [] if dry_run else _send_all(client, loaded, planned, shared, note)
    if as_json:
        print_json(_report(loaded.namespace, planned, shared, outcomes, dry_run))
    else:
        print(_summary(loaded.namespace, planned, shared, outcomes, dry_run))
    raise typer.Exit(report_failures(outcomes))


def _plan_shared(client: Client, file: ScheduleFile, *, prune: bool) -> SharedPlan:
    """Asks only for what the file uses, so that any other file can be applied to an older node."""
    has_pools = file.pools is not None or file.named_pools()
    pools = client.list_pools(namespace=file.namespace) if has_pools else []
    windows = client.list_windows(namespace=file.namespace) if file.windows is not None else []
    return plan_shared(file, pools, windows, prune=prune)


def _unknown_upstreams(file: ScheduleFile, kept: set[str]) -> Iterator[str]:
    """Yields a warning for each upstream that the namespace will not have."""
    for name, definition in file.definitions.items():
        for link in definition.after:
            is_known = link.schedule in file.definitions or link.schedule in kept
            if link.namespace in (None, file.namespace) and not is_known:
                yield f"{name}: after: there is no schedule {quoted(link.schedule)}, so its runs will wait"


def _deletions(planned: Sequence[Change], shared: Sequence[SharedChange]) -> str:
    kinds = ["schedule" for each in planned if each.action == "delete"]
    kinds += [each.kind for each in shared if each.action == "delete"]
    return " and ".join(counted(count, kind) for kind, count in Counter(kinds).items())


def _send_all(
    client: Client,
    file: ScheduleFile,
    planned: Sequence[Change],
    shared: Sequence[SharedChange],
    note: str | None,
) -> list[Outcome]:
    """Puts pools and windows first and deletes them last, so that no schedule is ever without its limits."""
    puts = [_command(file, each, note) for each in shared if each.table is not None]
    outcomes = send_in_batches(client, "Applying", puts)
    if any(outcome.error for outcome in outcomes):
        for each in planned:
            if each.action != "unchanged":
                verb = "deleted" if each.action == "delete" else "put"
                error = Conflict(f"was not {verb}, since a pool or a window was refused")
                outcomes.append(Outcome(file.namespace, each.schedule, error))
    else:
        outcomes += _send_changes(client, file, planned, note)
    unwanted = [each for each in shared if each.action == "delete"]
    if any(outcome.error for outcome in outcomes):
        return outcomes + [Outcome(file.namespace, _label(each), Conflict(_KEPT)) for each in unwanted]
    return outcomes + send_in_batches(client, "Pruning", [_command(file, each, note) for each in unwanted])


def _command(file: ScheduleFile, change: SharedChange, note: str | None) -> dict[str, object]:
    verb = "delete" if change.action == "delete" else "put"
    named = {"type": f"{verb}_{change.kind}", "namespace": file.namespace, change.kind: change.name}
    return {**named, "definition": change.table, "note": note}


def _label(change: SharedChange) -> str:
    return f"{change.kind} {change.name}"


def _send_changes(
    client: Client, file: ScheduleFile, planned: Sequence[Change], note: str | None
) -> list[Outcome]:
    """Sends the puts, and then the deletions if every put succeeded."""
    places = {name: place for place, name in enumerate(put_order(file.namespace, file.definitions))}
    changed = [each for each in planned if each.action in ("create", "update")]
    puts = [
        {
            "type": "put_schedule",
            "namespace": file.namespace,
            "schedule": each.schedule,
            "definition": file.tables[each.schedule],
            "conflict_token": each.conflict_token,
            "note": note,
        }
        for each in sorted(changed, key=lambda each: places[each.schedule])
    ]
    outcomes = [
        each._replace(error=Conflict(_CHANGED_MEANWHILE)) if _is_stale(each) else each
        for each in send_in_batches(client, "Applying", puts)
    ]
    unwanted = [each.schedule for each in planned if each.action == "delete"]
    # A renamed schedule must not lose its old self when its new one was refused.
    if any(outcome.error for outcome in outcomes):
        return outcomes + [Outcome(file.namespace, name, Conflict(_KEPT)) for name in unwanted]
    pruning = {
        "type": "delete_schedule",
        "namespace": file.namespace,
        "note": note or "pruned by dueline apply",
    }
    return outcomes + send_in_batches(client, "Pruning", [pruning | {"schedule": name} for name in unwanted])


def _is_stale(outcome: Outcome) -> bool:
    """Says whether someone changed the schedule after it was read. `not_found` means it was deleted."""
    return outcome.error is not None and outcome.error.code in ("conflict", "not_found")


def _diff(planned: Sequence[Change], shared: Sequence[SharedChange]) -> Iterator[Text]:
    in_full = sum(each.action == "create" for each in planned) <= _MAX_CREATIONS_IN_FULL
    for change in shared:
        yield from _lines(_label(change), change.action, change.keys)
    for each in planned:
        yield from _lines(each.schedule, each.action, each.keys if in_full or each.action == "update" else ())


def _lines(name: str, action: Action, keys: Sequence[KeyChange]) -> Iterator[Text]:
    if action == "unchanged":
        return
    mark, colour = _MARKS[action]
    yield text(f"{mark} {name}", f"bold {colour}")
    for change in keys:
        if change.old is not None:
            yield text(f"    - {change.key} = {as_written(change.old)}", "red")
        if change.new is not None:
            yield text(f"    + {change.key} = {as_written(change.new)}", "green")


def _summary(
    namespace: str,
    planned: Sequence[Change],
    shared: Sequence[SharedChange],
    outcomes: Sequence[Outcome],
    dry_run: bool,
) -> str:
    failed = {outcome.schedule for outcome in outcomes if outcome.error}
    counts = Counter(each.action for each in planned if each.schedule not in failed)
    counts.update(each.action for each in shared if _label(each) not in failed)
    parts = [f"{counts[action]:,} {f'to {action}' if dry_run else f'{action}d'}" for action in _MARKS]
    parts.append(f"{counts['unchanged']:,} unchanged")
    if failed:
        parts.append(f"{len(failed):,} failed")
    return f"{namespace}: {', '.join(parts)}." + (" This was a dry run." if dry_run else "")


def _report(
    namespace: str,
    planned: Sequence[Change],
    shared: Sequence[SharedChange],
    outcomes: Sequence[Outcome],
    dry_run: bool,
) -> object:
    errors = {outcome.schedule: outcome.as_json()["error"] for outcome in outcomes}
    schedules = [
        {"schedule": s.schedule, "action": s.action, "changes": s.keys, "error": errors.get(s.schedule)}
        for s in planned
    ]
    others: dict[str, list[object]] = {}
    for each in shared:
        others.setdefault(f"{each.kind}s", []).append(
            {
                each.kind: each.name,
                "action": each.action,
                "changes": each.keys,
                "error": errors.get(_label(each)),
            }
        )
    return {"namespace": namespace, "dry_run": dry_run, "schedules": schedules, **others}
