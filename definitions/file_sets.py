"""Loads several schedule files, or folders of them, as one set."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..messages.errors import Refusal, collecting
from ..messages.names import ALL_NAMESPACES, schedule_key
from .documents import load_document
from .file_graph import graph_problems
from .routes_file import is_routes_file
from .schedule_file import ScheduleFile, read_schedule_file
from .tables import key_label
from .task_reader import CommandTask, HttpTask

_SUFFIXES = (".toml", ".json")
_NAMESPACE_KEYS = ("namespace", "schedules", "pools", "windows")


class Document(NamedTuple):
    path: Path
    content: Any
    is_named: bool  # and not just found in a folder


class Namespace(NamedTuple):
    """All that the files say about one namespace."""

    merged: ScheduleFile
    paths: list[Path]
    # The file of each thing, by what messages call it: "nightly", "task backup", "pool warehouse".
    origins: dict[str, Path]

    def with_origin(self, message: str) -> str:
        """Puts a file's name before a message that begins with the name of something in it."""
        if len(self.paths) == 1:
            return f"{self.paths[0]}: {message}"
        parts = message.split(": ")
        labels = (": ".join(parts[:count]) for count in range(1, len(parts)))
        origin = next((self.origins[label] for label in labels if label in self.origins), self.paths[0])
        return f"{origin}: {message.replace('in this file', 'in these files')}"


class FileSet(NamedTuple):
    namespaces: list[Namespace]
    # A task belongs to no namespace, so there is one entry for each file that has tasks.
    tasks: dict[Path, dict[str, CommandTask | HttpTask]]

    def for_worker(self) -> ScheduleFile:
        """Returns all the tasks, with the schedules that run them. One worker cannot have two of one name."""
        origins: dict[str, Path] = {}
        problems: list[str] = []
        for path, tasks in self.tasks.items():
            _note_origins("task ", tasks, path, origins, problems)
        if problems:
            raise Refusal(*problems)
        if len(self.namespaces) == 1:
            return self.namespaces[0].merged
        definitions = {
            schedule_key(each.merged.namespace, name): replace(definition, task=definition.task or name)
            for each in self.namespaces
            for name, definition in each.merged.definitions.items()
        }
        tasks = {name: task for tasks in self.tasks.values() for name, task in tasks.items()}
        return ScheduleFile(namespace=ALL_NAMESPACES, tables={}, definitions=definitions, tasks=tasks)


def load_file_set(paths: Sequence[Path], *, may_be_stored: bool = False) -> FileSet:
    """Reads and checks the files, or refuses with all their problems. It skips a folder's routes files."""
    problems: list[str] = []
    documents = [
        each
        for each in load_documents(paths, problems)
        if each.is_named or not is_routes_file(each.content) or each.content.keys() & _NAMESPACE_KEYS
    ]
    if not (documents or problems):
        problems.append(f"{paths[0]}: holds no schedule file")
    return read_file_set(documents, problems, may_be_stored=may_be_stored)


def load_documents(paths: Sequence[Path], problems: list[str]) -> list[Document]:
    """Parses each file once. A folder stands for the TOML and JSON files in it, at any depth."""
    documents = []
    seen = set()
    for given in paths:
        is_named = not given.is_dir()
        with collecting(problems):
            for path in [given] if is_named else _files_in(given):
                if (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    with collecting(problems):
                        documents.append(Document(path, load_document(path), is_named))
    return [each for each in documents if each.is_named or not _is_json_schema(each.content)]


def read_file_set(
    documents: Sequence[Document], problems: list[str], *, may_be_stored: bool = False
) -> FileSet:
    """Joins the files of each namespace. It refuses with `problems` too, if there are any."""
    files: dict[Path, ScheduleFile] = {}
    for path, content, _ in documents:
        with collecting(problems):
            files[path] = read_schedule_file(content, path, may_be_stored=may_be_stored)
    # A file of tasks alone must not bring in the default namespace, which `--prune` would then empty.
    named = [each.path for each in documents if each.path in files and each.content.keys() & _NAMESPACE_KEYS]
    groups: dict[str, list[Path]] = {}
    for path in named or files:
        groups.setdefault(files[path].namespace, []).append(path)
    shared = [path for path in files if named and path not in named]
    namespaces = [
        _merge({path: files[path] for path in (*group, *shared)}, problems) for group in groups.values()
    ]
    namespaces = _linked(namespaces, problems) if len(files) > 1 else namespaces
    if problems:
        raise Refusal(*dict.fromkeys(problems))
    return FileSet(namespaces, {path: file.tasks for path, file in files.items() if file.tasks})


def _linked(namespaces: list[Namespace], problems: list[str]) -> list[Namespace]:
    """Lets each namespace see the others' schedules, and checks the dependencies between files."""
    by_name = {each.merged.namespace: each for each in namespaces}
    definitions = {name: each.merged.definitions for name, each in by_name.items()}
    problems += (by_name[name].with_origin(problem) for name, problem in graph_problems(definitions))
    return [each._replace(merged=replace(each.merged, loaded_with=definitions)) for each in namespaces]


def _merge(files: dict[Path, ScheduleFile], problems: list[str]) -> Namespace:
    first, *others = files.values()
    if not others:
        return Namespace(first, list(files), {})
    origins: dict[str, Path] = {}
    for path, file in files.items():
        kinds: dict[str, dict[str, Any] | None] = {
            "": file.tables,
            "task ": file.tasks,
            "pool ": file.pools,
            "window ": file.windows,
        }
        for prefix, named in kinds.items():
            _note_origins(prefix, named or {}, path, origins, problems)

    def joined(field: str) -> Any:
        tables = [table for file in files.values() if (table := getattr(file, field)) is not None]
        return {name: value for table in tables for name, value in table.items()} if tables else None

    fields = {field: joined(field) for field in ("tables", "definitions", "tasks", "pools", "windows")}
    return Namespace(ScheduleFile(namespace=first.namespace, **fields), list(files), origins)


def _note_origins(
    prefix: str, named: dict[str, Any], path: Path, origins: dict[str, Path], problems: list[str]
) -> None:
    for name in named:
        if (other := origins.setdefault(prefix + name, path)) != path:
            problems.append(f"{path}: {prefix}{key_label(name)}: is also defined in {other}")


def _files_in(folder: Path) -> list[Path]:
    found = sorted(_walk(folder))
    if not found:
        raise Refusal(f"{folder}: holds no .toml or .json file")
    return found


def _walk(folder: Path) -> Iterator[Path]:
    """Yields the files that are not hidden. An unreadable folder is refused, or `--prune` would act."""

    def refuse(error: OSError) -> None:
        raise Refusal(f"{error.filename}: cannot be read: {error.strerror}")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, n) for n in names if n.lower().endswith(_SUFFIXES) and not n.startswith("."))


def _is_json_schema(content: object) -> bool:
    """Returns whether this is the schema that editors use, which is often kept beside the files."""
    return (
        isinstance(content, dict)
        and "properties" in content
        and "json-schema.org" in str(content.get("$schema"))
    )
