"""Loads a file of `[targets]` and `[routes.NAME]` tables, and gives editors its JSON Schema."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar, get_args

from msgspec import Struct

from ..messages.durations import parse_duration
from ..messages.errors import Refusal, collecting, problems_of, quoted, unknown
from ..messages.names import ALL_NAMESPACES, check_name, check_namespace
from ..messages.scalars import read_text, tidy, tidy_name, word_reader
from ..rules.paging.pages import DEFAULT_REMIND_SECONDS
from ..rules.paging.routes import DEFAULT_ROUTE, Kind, Route, targets_of
from .definition_reader import MAX_LABEL_CHARACTERS
from .documents import load_document, without_urls
from .keys import DURATION, TEXT, Key, Schema, map_of, name_of, one_of, one_or_list, table_of
from .tables import expect_table, key_label, read_entries, read_keys, read_table
from .variables import read_template

Named = TypeVar("Named")

_MAX_ENTRIES = 1_000
_MIN_REMIND_SECONDS = 60.0
_KINDS = {
    **{kind: (kind,) for kind in get_args(Kind)},
    **{family: tuple(k for k in get_args(Kind) if k.startswith(f"{family}.")) for family in ("run", "sla")},
}
_read_kind = word_reader(_KINDS)


class TargetEntry(Struct, frozen=True):
    url: str  # as written, with its variables
    remind_seconds: float = DEFAULT_REMIND_SECONDS


class RoutesFile(Struct, frozen=True):
    targets: dict[str, TargetEntry]
    routes: list[Route]

    def unused_targets(self) -> list[str]:
        used = set(targets_of(self.routes))
        return [name for name in self.targets if name not in used]


def is_routes_file(document: object) -> bool:
    return isinstance(document, dict) and bool({"routes", "targets"} & document.keys())


def load_routes_file(path: Path) -> RoutesFile:
    return read_routes_file(load_document(path), path)


def read_routes_file(document: object, path: Path) -> RoutesFile:
    """Checks a parsed file, or refuses with all of its problems. None of them shows a URL."""
    problems: list[str] = []
    with problems_of(str(path)):
        sections = read_keys(expect_table(document), _FILE_KEYS, problems)
    written_targets, written_routes = sections.get("targets", {}), sections.get("routes", {})
    targets = _read_named(written_targets, "target", lambda _, value: _read_target(value), problems)
    names = dict.fromkeys(map(tidy_name, written_targets))
    routes = _read_named(written_routes, "route", lambda name, v: _read_route(name, v, names), problems)
    if DEFAULT_ROUTE not in map(tidy_name, written_routes):
        problems.append(f"routes.{DEFAULT_ROUTE}: is required, and says who gets what no other route matches")
    if problems:
        raise Refusal(*(f"{path}: {without_urls(problem)}" for problem in problems))
    return RoutesFile(targets, list(routes.values()))


def routes_file_schema() -> Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Dueline routes file",
        **table_of(_FILE_KEYS),
    }


def _read_named(
    tables: dict[str, Any], noun: str, read: Callable[[str, Any], Named], problems: list[str]
) -> dict[str, Named]:
    results: dict[str, Named] = {}
    for written_name, value in tables.items():
        name = tidy_name(written_name)
        with collecting(problems, f"{noun} {key_label(name)}"):
            if name in results:
                raise Refusal("is given twice, in spellings that look the same")
            if "://" in check_name(name, "name"):
                raise Refusal("name: expected a short name and not a URL, since logs show it")
            results[name] = read(name, value)
    return results


def _read_target(value: object) -> TargetEntry:
    given = read_table(value if isinstance(value, dict) else {"url": value}, _TARGET_KEYS)
    if "url" not in given:
        raise Refusal("url: is required")
    return TargetEntry(given["url"], given.get("remind", DEFAULT_REMIND_SECONDS))


def _read_url(value: object) -> str:
    if isinstance(value, list):
        raise Refusal("expected one URL, got a list; give each URL a target of its own")
    return read_template(tidy_name(read_text(value)))


def _read_remind(value: object) -> float:
    if (seconds := parse_duration(value)) < _MIN_REMIND_SECONDS:
        raise Refusal(f"expected at least a minute, got {quoted(value)}")
    return seconds


def _read_route(name: str, value: object, target_names: Collection[str]) -> Route:
    problems: list[str] = []
    table = expect_table(value)
    given = read_keys(table, _ROUTE_KEYS, problems)
    route = Route(
        name=name,
        targets=given.get("to", ()),
        namespaces=given.get("namespace", ()),
        labels=given.get("labels", {}),
        kinds=given.get("kind", ()),
    )
    if table.get("to") is None:
        problems.append("to: is required")
    for target in route.targets:
        if "://" in target or target.startswith("$"):
            problems.append("to: expected a target's name, got a URL; give the URL a name under [targets]")
        elif target not in target_names:
            cause = unknown(target, target_names) if target_names else f"{quoted(target)} is not in [targets]"
            problems.append(f"to: the target {cause}")
    if name == DEFAULT_ROUTE and (route.has_conditions or given.get("to") == ()):
        problems.append("gets what no other route matches, so it needs a target and takes no conditions")
    if problems:
        raise Refusal(*problems)
    return route


def _read_choices(value: object, read: Callable[[Any], Named]) -> tuple[Named, ...]:
    """Reads the values of a condition. An empty list could mean all or none, so it is refused."""
    if value == []:
        raise Refusal("is an empty list; leave the key out to match all")
    return tuple(read_entries(value, read, _MAX_ENTRIES))


def _read_namespace(value: object) -> str:
    if value == ALL_NAMESPACES:
        raise Refusal("leave the key out to match all namespaces")
    return check_namespace(tidy(read_text(value)))


def read_kinds(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(kind for word in _read_choices(value, _read_kind) for kind in _KINDS[word]))


def _read_labels(value: object) -> dict[str, tuple[str, ...]]:
    labels = {}
    problems: list[str] = []
    for name, texts in expect_table(value).items():
        with collecting(problems, key_label(name)):
            labels[tidy_name(name)] = _read_choices(texts, _read_label_value)
    if problems:
        raise Refusal(*problems)
    return labels


def _read_label_value(value: object) -> str:
    if not isinstance(value, str):
        raise Refusal(f"expected text in quotes, got {quoted(value)}")
    if len(value) > MAX_LABEL_CHARACTERS:
        raise Refusal(f"is over the limit of {MAX_LABEL_CHARACTERS} characters")
    return tidy_name(value)


def _read_section(value: object) -> dict[str, Any]:
    if isinstance(value, list):
        raise Refusal("expected a table of names, such as [routes.NAME] or [targets], got a list")
    if len(table := expect_table(value)) > _MAX_ENTRIES:
        raise Refusal(f"{len(table):,} entries is over the limit of {_MAX_ENTRIES:,}")
    return table


_TARGET_KEYS = {
    "url": Key(_read_url, TEXT, "An Apprise URL or an http(s):// webhook. ${NAME} stands for a variable."),
    "remind": Key(_read_remind, DURATION, 'How often a problem that goes on is paged again. Default: "1h".'),
}
_ROUTE_KEYS = {
    "to": Key(
        lambda value: tuple(read_entries(value, lambda name: tidy_name(read_text(name)), _MAX_ENTRIES)),
        one_or_list(TEXT),
        "The names of the targets. An empty list keeps what matches from the default route.",
    ),
    "namespace": Key(
        lambda value: _read_choices(value, _read_namespace),
        one_or_list(name_of("A-Za-z0-9_-")),
        "Only schedules of these namespaces.",
    ),
    "labels": Key(
        _read_labels,
        map_of(one_or_list(TEXT)),
        "Only schedules with all these labels. A list means any value.",
    ),
    "kind": Key(read_kinds, one_or_list(one_of(tuple(_KINDS))), "Only these kinds of problem."),
}
_FILE_KEYS = {
    "targets": Key(
        _read_section,
        map_of({"anyOf": [TEXT, table_of(_TARGET_KEYS) | {"required": ["url"]}]}),
        "Where pages can go, by name.",
    ),
    "routes": Key(
        _read_section,
        map_of(table_of(_ROUTE_KEYS) | {"required": ["to"]}) | {"required": [DEFAULT_ROUTE]},
        "Who gets which pages, by name.",
    ),
    "$schema": Key(read_text, TEXT, "Where an editor finds this schema."),
}
