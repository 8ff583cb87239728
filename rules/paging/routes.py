"""Decides which targets hear of a notice."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from ...messages.scalars import tidy_name

# What can open an incident. An all-clear goes wherever its incident went.
Kind = Literal["run.failed", "run.missed", "schedule.paused", "sla.alarm", "sla.at_risk"]

DEFAULT_ROUTE = "default"


class Route(Struct, frozen=True, kw_only=True):
    """Sends its targets the notices that meet all of its conditions. Each is met by any one of its values."""

    name: str
    targets: tuple[str, ...]
    namespaces: tuple[str, ...] = ()
    labels: Mapping[str, tuple[str, ...]] = {}
    kinds: tuple[str, ...] = ()

    @property
    def has_conditions(self) -> bool:
        return bool(self.namespaces or self.labels or self.kinds)

    def matches(self, namespace: str, labels: Mapping[str, str], kind: str) -> bool:
        return (
            (not self.namespaces or namespace in self.namespaces)
            and (not self.kinds or kind in self.kinds)
            and all(labels.get(name) in values for name, values in self.labels.items())
        )


def choose_routes(
    routes: Sequence[Route], namespace: str, labels: Mapping[str, str], kind: str
) -> list[Route]:
    """Returns every route that matches, and the default one only if no route with conditions does.

    So a route that copies everything to an archive does not keep a notice from those who should act on it.
    """
    # As a route's are, since a stray space or another form of an accent cannot be seen.
    labels = {tidy_name(name): tidy_name(value) for name, value in labels.items()}
    matching = [route for route in routes if route.matches(namespace, labels, kind)]
    is_claimed = any(route.has_conditions for route in matching)
    return [route for route in matching if not (is_claimed and route.name == DEFAULT_ROUTE)]


def targets_of(routes: Sequence[Route]) -> list[str]:
    """Returns the routes' targets, each once."""
    return list(dict.fromkeys(target for route in routes for target in route.targets))
