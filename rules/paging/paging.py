"""Turns notices into pages for each target. The time is passed in, and `state` is all that it remembers."""

import math
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from .incidents import TargetIncidents, TargetState
from .pages import DEFAULT_REMIND_SECONDS, Page
from .reading import ReceivedNotice
from .wording import page_for

# Takes a notice's namespace, labels and kind, and returns the names of its targets.
Choose = Callable[[str, Mapping[str, str], str], Iterable[str]]

_MAX_REMEMBERED = 10_000


class PagingState(Struct):
    targets: dict[str, TargetState] = {}
    # The ids of the latest notices without a sequence, oldest first. Nothing else tells their copies.
    seen: dict[str, None] = {}


class Paging:
    def __init__(
        self,
        remind_seconds: Mapping[str, float] | None = None,
        choose: Choose | None = None,
        state: PagingState | None = None,
        started_time: float = 0.0,
    ) -> None:
        """`remind_seconds` names the targets. What began before `started_time` may be open at a pager."""
        remind_seconds = {"default": DEFAULT_REMIND_SECONDS} if remind_seconds is None else remind_seconds
        self.state = state = state or PagingState()
        # A target that is no longer named keeps its state while it has all-clears to come.
        state.targets = {
            name: target
            for name, target in state.targets.items()
            if name in remind_seconds or target.is_busy()
        }
        for name in remind_seconds:
            state.targets.setdefault(name, TargetState(started_time))
        self._targets = {
            name: TargetIncidents(name, target, remind_seconds.get(name, DEFAULT_REMIND_SECONDS))
            for name, target in state.targets.items()
        }
        self._choose = choose or (lambda *_: remind_seconds)

    def take(self, notice: ReceivedNotice, now: float) -> list[tuple[str, Page]]:
        """Returns the pages that a notice causes at once, each with its target."""
        if notice.role == "none" or self._is_copy(notice):
            return []
        if notice.role == "other":
            return [(target, page_for(notice, "inform")) for target in self._targets_of(notice)]
        return [
            (target, page)
            for target in self._targets_of(notice)
            for page in self._targets[target].take(notice, now)
        ]

    def due(self, now: float) -> list[tuple[str, Page]]:
        """Returns the reminders, summaries and all-clears whose time has come."""
        return [(target, page) for target, incidents in self._targets.items() for page in incidents.due(now)]

    def wake_time(self) -> float:
        return min((incidents.wake_time() for incidents in self._targets.values()), default=math.inf)

    def held_notices(self) -> set[str]:
        """Returns the ids of the notices whose page is still to come."""
        return {each for incidents in self._targets.values() for each in incidents.held_notices()}

    def _targets_of(self, notice: ReceivedNotice) -> list[str]:
        """Returns a notice's targets. An all-clear goes wherever its incident went, or would have gone."""
        kinds: tuple[str, ...] = (notice.kind,)
        targets = []
        if notice.role == "all_clear":
            kinds = notice.state.kinds if notice.state else ("sla.alarm",)
            targets = [
                target for target, incidents in self._targets.items() if incidents.knows(notice.incident)
            ]
        targets += [
            target for kind in kinds for target in self._choose(notice.namespace, notice.labels, kind)
        ]
        return list(dict.fromkeys(targets))

    def _is_copy(self, notice: ReceivedNotice) -> bool:
        seen = self.state.seen
        if notice.state is not None and notice.role != "other":
            return False
        if notice.id in seen:
            return True
        seen[notice.id] = None
        if len(seen) > _MAX_REMEMBERED:
            del seen[next(iter(seen))]
        return False
