"""`dueline apply`: makes namespaces match their files."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import typer
from rich.text import Text

from ...definitions.change_plan import Action, Change, KeyChange, misread_expressions, plan
from ...definitions.file_graph import put_order
from ...definitions.file_sets import Namespace, load_file_set
from ...definitions.pause_notes import PauseNote, pause_notes
from ...definitions.schedule_file import ScheduleFile
from ...definitions.shared_plan import SharedChange, SharedPlan, plan_shared
from ...messages.amounts import counted
from ...messages.errors import Refusal, quoted
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.scalars import printable
from ...sdk import Client, Conflict
from ..bulk import Outcome, YesOption, confirm_deletion, report_failures, send_in_batches
from ..connection import Target, online
from ..options import DryRunOption, JsonOption, NoteOption, switch
from ..output import as_written, console, print_json, text
from ..progress import read_all
from ..schedule_files import FilesArgument

_MARKS: dict[Action, tuple[str, str]] = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "delete": ("-", "red"),
}
# Beyond this, the keys of new schedules would only be the file again, and would bury the edits.
_MAX_CREATIONS_IN_FULL = 20
# Apart from a failure and from bad input, so that CI can tell them.
_EXIT_CHANGES = 3
_KEPT = "was not deleted, since another change failed"
_CHANGED_MEANWHILE = "was changed by someone else meanwhile, and is left as it is; apply again to see how"


class _Plan(NamedTuple):
    """What is to happen in one namespace."""

    file: ScheduleFile
    schedules: list[Change]
    shared: list[SharedChange]
    pauses: list[PauseNote]
    warnings: list[str]

    @property
    def has_changes(self) -> bool:
        actions = {each.action for each in self.schedules} | {each.action for each in self.shared}
        return bool(actions - {"unchanged"})


@online
def apply(
    target: Target,
    files: FilesArgument,
    dry_run: DryRunOption = False,
    exit_code: Annotated[
        bool, switch("--exit-code", f"With --dry-run, exit with {_EXIT_CHANGES} if anything would change.")
    ] = False,
    prune: Annotated[
        bool, switch("--prune", "Delete what the namespace has and all the files lack.")
    ] = False,
    note: NoteOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Create and edit the schedules, pools and windows of files, showing what changes."""
    if exit_code and not dry_run:
        raise Refusal("--exit-code: applies only with --dry-run")
    namespaces = load_file_set(files, may_be_stored=True).namespaces
    for loaded, paths, _ in namespaces:
        if target.namespace not in (None, loaded.namespace):
            raise Refusal(
                f"--namespace: is {quoted(target.namespace)}, but {paths[0]} is for "
                f"{quoted(loaded.namespace)}; a file names its own, with the key namespace"
            )
    with target.client() as client:
        plans = [_plan(client, each, prune=prune) for each in namespaces]
        deletions = [
            f"{counts} from the namespace {each.file.namespace}"
            for each in plans
            if (counts := _deletions(each.schedules, each.shared))
        ]
        must_ask = bool(deletions) and not (yes or dry_run)
        for each in plans:
            lines = [*_diff(each.schedules, each.shared), *(_pause_lines(each.pauses) if dry_run else ())]
            if lines and (must_ask or not as_json):
                heading = [text(f"{each.file.namespace}:", "bold")] if len(plans) > 1 else []
                console(stderr=as_json).print(Text("\n").join(heading + lines), soft_wrap=True)
            for warning in each.warnings:
                print(printable(f"warning: {warning}"), file=sys.stderr)
        if must_ask:
            confirm_deletion(", and ".join(deletions))
        outcomes = [[] for _ in plans] if dry_run else _send_all(client, plans, note)
    if as_json:
        reports = [_report(each, its, dry_run) for each, its in zip(plans, outcomes, strict=True)]
        print_json(reports[0] if len(reports) == 1 else {"dry_run": dry_run, "parts": reports})
    else:
        for each, its in zip(plans, outcomes, strict=True):
            print(_summary(each.file.namespace, each.schedules, each.shared, its, dry_run))
    if exit_code and any(each.has_changes for each in plans):
        raise typer.Exit(_EXIT_CHANGES)
    raise typer.Exit(report_failures([outcome for its in outcomes for outcome in its]))


def _plan(client: Client, namespace: Namespace, *, prune: bool) -> _Plan:
    file = namespace.merged
    existing = read_all("Reading", client.iter_schedules(namespace=file.namespace, limit=MAX_PAGE_ITEMS))
    if problems := misread_expressions(file, existing):
        raise Refusal(*map(namespace.with_origin, problems))
    planned = plan(file, existing, prune=prune)
    shared, warnings = _plan_shared(client, file, prune=prune)
    warnings += _unknown_upstreams(file, set() if prune else {each.schedule for each in existing})
    return _Plan(file, planned, shared, pause_notes(file, existing, planned), warnings)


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


def _send_all(client: Client, plans: Sequence[_Plan], note: str | None) -> list[list[Outcome]]:
    """Sends all puts, and then the deletions if every put succeeded. Returns the outcomes of each plan."""
    outcomes = [_send_puts(client, each, note) for each in plans]
    # A renamed or moved schedule must not lose its old self when its new one was refused.
    has_failed = any(outcome.error for its in outcomes for outcome in its)
    for each, its in zip(plans, outcomes, strict=True):
        its += _send_deletions(client, each, note, has_failed=has_failed)
    return outcomes


def _send_puts(client: Client, planned: _Plan, note: str | None) -> list[Outcome]:
    """Puts pools and windows first, so that no schedule is ever without its limits."""
    file = planned.file
    puts = [_command(file, each, note) for each in planned.shared if each.table is not None]
    outcomes = send_in_batches(client, "Applying", puts)
    changed = [each for each in planned.schedules if each.action in ("create", "update")]
    if any(outcome.error for outcome in outcomes):
        error = Conflict("was not put, since a pool or a window was refused")
        return outcomes + [Outcome(file.namespace, each.schedule, error) for each in changed]
    return outcomes + _put_schedules(client, file, changed, note)


def _send_deletions(client: Client, planned: _Plan, note: str | None, *, has_failed: bool) -> list[Outcome]:
    """Deletes pools and windows last, and only if the schedules have gone."""
    file = planned.file
    names = [each.schedule for each in planned.schedules if each.action == "delete"]
    if has_failed:
        outcomes = [Outcome(file.namespace, name, Conflict(_KEPT)) for name in names]
    else:
        pruning = {
            "type": "delete_schedule",
            "namespace": file.namespace,
            "note": note or "pruned by dueline apply",
        }
        outcomes = send_in_batches(client, "Pruning", [pruning | {"schedule": name} for name in names])
    unwanted = [each for each in planned.shared if each.action == "delete"]
    if has_failed or any(outcome.error for outcome in outcomes):
        return outcomes + [Outcome(file.namespace, _label(each), Conflict(_KEPT)) for each in unwanted]
    return outcomes + send_in_batches(client, "Pruning", [_command(file, each, note) for each in unwanted])


def _command(file: ScheduleFile, change: SharedChange, note: str | None) -> dict[str, object]:
    verb = "delete" if change.action == "delete" else "put"
    named = {"type": f"{verb}_{change.kind}", "namespace": file.namespace, change.kind: change.name}
    return {**named, "definition": change.table, "note": note}


def _label(change: SharedChange) -> str:
    return f"{change.kind} {change.name}"


def _put_schedules(
    client: Client, file: ScheduleFile, changed: Sequence[Change], note: str | None
) -> list[Outcome]:
    places = {name: place for place, name in enumerate(put_order(file.namespace, file.definitions))}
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
    return [
        each._replace(error=Conflict(_CHANGED_MEANWHILE)) if _is_stale(each) else each
        for each in send_in_batches(client, "Applying", puts)
    ]


def _is_stale(outcome: Outcome) -> bool:
    """Says whether someone changed the schedule after it was read. `not_found` means it was deleted."""
    return outcome.error is not None and outcome.error.code in ("conflict", "not_found")


def _diff(planned: Sequence[Change], shared: Sequence[SharedChange]) -> Iterator[Text]:
    in_full = sum(each.action == "create" for each in planned) <= _MAX_CREATIONS_IN_FULL
    for change in shared:
        yield from _lines(_label(change), change.action, change.keys)
    for each in planned:
        yield from _lines(each.schedule, each.action, each.keys if in_full or each.action == "update" else ())


def _pause_lines(pauses: Sequence[PauseNote]) -> Iterator[Text]:
    return (text(f"! {each.schedule} {each.words()}", "yellow") for each in pauses)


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


def _report(whole: _Plan, outcomes: Sequence[Outcome], dry_run: bool) -> object:
    namespace, planned, shared = whole.file.namespace, whole.schedules, whole.shared
    errors = {outcome.schedule: outcome.as_json()["error"] for outcome in outcomes}
    schedules = [
        {"schedule": s.schedule, "action": s.action, "changes": s.keys, "error": errors.get(s.schedule)}
        for s in planned
    ]
    others: dict[str, list[object]] = {"pauses": [*whole.pauses]} if whole.pauses else {}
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
