"""Indexes a definition's steps, so that rules find a step's neighbours without searching."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

if TYPE_CHECKING:
    from .definition import Definition


class StepGraph:
    """The steps of one definition. Making it takes time in proportion to the steps and their `after`."""

    def __init__(self, definition: "Definition") -> None:
        self.steps = definition.steps
        self.names = tuple(self.steps)
        self.positions = {name: position for position, name in enumerate(self.names, start=1)}
        self.followers: dict[str, list[str]] = {name: [] for name in self.names}
        for name, step in self.steps.items():
            for predecessor in step.after:
                self.followers[predecessor].append(name)
        self._defaults = replace(definition, steps={}, task=None, source=None)
        self._definitions: dict[str, Definition] = {}

    @cached_property
    def last(self) -> tuple[str, ...]:
        """Returns the steps that nothing follows."""
        return tuple(name for name in self.names if not self.followers[name])

    @cached_property
    def order(self) -> tuple[str, ...]:
        """Returns the steps, each after its predecessors. Those in a cycle, or behind one, are left out."""
        unplaced = {name: len(step.after) for name, step in self.steps.items()}
        order = [name for name, count in unplaced.items() if not count]
        for name in order:
            for follower in self.followers[name]:
                unplaced[follower] -= 1
                if not unplaced[follower]:
                    order.append(follower)
        return tuple(order)

    def cycle(self) -> list[str]:
        """Returns steps of which each is after the next, ending with the first again, or none."""
        placed = set(self.order)
        name = next((name for name in self.names if name not in placed), None)
        path: dict[str, int] = {}
        while name is not None and name not in path:
            path[name] = len(path)
            name = next(each for each in self.steps[name].after if each not in placed)
        return [] if name is None else [*list(path)[path[name] :], name]

    def descendants(self, names: Iterable[str]) -> set[str]:
        """Returns these steps, and all that follow them directly or not."""
        found = set(names)
        unvisited = list(found)
        while unvisited:
            new = [name for name in self.followers[unvisited.pop()] if name not in found]
            found.update(new)
            unvisited += new
        return found

    def definition_of(self, name: str) -> "Definition":
        """Returns a step as a definition without steps, with the schedule's values where it has none."""
        if name not in self._definitions:
            own = {field: value for field, value in asdict(self.steps[name]).items() if value is not None}
            del own["after"], own["when"]
            self._definitions[name] = replace(self._defaults, **{"task": name, **own})
        return self._definitions[name]
