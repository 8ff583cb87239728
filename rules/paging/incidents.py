"""Follows the incidents of one target, and decides when each opens, reminds and closes."""

import heapq
import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ...messages.notices import IncidentSubject, incident_key
from .groups import Group, TargetGroups
from .pages import Action, Page
from .reading import ReceivedNotice, root_of
from .summaries import Summary
from .wording import page_for, quiet_close, reminder

# An incident is flapping if it opens this often in this span. Its all-clear then waits to see if it holds.
_FLAPPING_OPENINGS = 3
_FLAPPING_SECONDS = 3_600.0
_STEADY_SECONDS = 300.0
# A closed incident is remembered for as long as a node goes on trying to send a notice.
_MEMORY_SECONDS = 7 * 86_400.0
# An open one is closed after a silence that outlasts a yearly schedule's. Its all-clear may never come: an
# older node sends none, and a store that is restored from a backup has forgotten the incident.
_SILENCE_SECONDS = 400 * 86_400.0
_MAX_RUNS_REMEMBERED = 30


class Incident(Struct, omit_defaults=True):
    """What a target has heard about one incident key, and what it has told."""

    subject: IncidentSubject
    heard_time: float = 0.0
    # The highest of each that has come. Only a problem's notice counts for `first_sequence`.
    sequence: int = 0
    first_sequence: int = 0
    shown: Literal["singly", "in_summary"] | None = None  # None while it is closed
    is_warning: bool = False
    # It began before this state did, so a page that is not remembered may have opened it.
    is_inherited: bool = False
    must_reopen: bool = False
    opening_times: tuple[float, ...] = ()
    # For each problem, when it was last paged, and its latest notice since then.
    paged_times: dict[str, float] = {}
    unpaged: dict[str, ReceivedNotice] = {}
    repeats: int = 0
    # One that waits while the incident is flapping, or that came before the notice of its problem.
    all_clear: ReceivedNotice | None = None
    # The latest runs that failed or were missed. Their dependants may time out long after the all-clear.
    run_ids: tuple[str, ...] = ()


class TargetState(Struct):
    created_time: float
    incidents: dict[str, Incident] = {}
    summaries: dict[IncidentSubject, Summary] = {}
    groups: dict[str, Group] = {}  # by root

    def is_busy(self) -> bool:
        has_news = any(summary.news or summary.strays for summary in self.summaries.values())
        return has_news or bool(self.groups) or any(incident.shown for incident in self.incidents.values())


class TargetIncidents:
    def __init__(self, target: str, state: TargetState, remind_seconds: float) -> None:
        self._target = target
        self._state = state
        self._remind_seconds = remind_seconds
        self._groups = TargetGroups(state.groups, state.incidents, remind_seconds)
        # An incident has one live entry in the heap, which may be early: that of its time in `_wake_times`.
        self._heap: list[tuple[float, str]] = []
        self._wake_times: dict[str, float] = {}
        for key in state.incidents:
            self._set_timer(key)

    def knows(self, key: str) -> bool:
        return key in self._state.incidents

    def take(self, notice: ReceivedNotice, now: float) -> list[Page]:
        incident = self._state.incidents.setdefault(notice.incident, Incident(notice.subject))
        state, notice = notice.state, self._with_aftermath(incident, notice)
        if state is not None and state.sequence <= incident.sequence:
            pages = self._take_overtaken(incident, notice, now) if notice.role == "problem" else []
        else:
            incident.heard_time = now
            if state is not None:
                incident.sequence = state.sequence
            take = self._take_problem if notice.role == "problem" else self._take_all_clear
            pages = take(incident, notice, now)
        self._set_timer(notice.incident)
        return self._groups.fold(pages, now)

    def due(self, now: float) -> list[Page]:
        pages = []
        while self._heap and self._heap[0][0] <= now:
            time, key = heapq.heappop(self._heap)
            if self._wake_times.get(key) == time:
                del self._wake_times[key]
                pages += self._wake(key, now)
        pages = self._groups.fold(pages, now) + self._groups.due(now)
        for summary in self._state.summaries.values():
            pages += summary.due(now, self._remind_seconds)
        return pages

    def wake_time(self) -> float:
        times = [summary.wake_time(self._remind_seconds) for summary in self._state.summaries.values()]
        return min([self._heap[0][0] if self._heap else math.inf, self._groups.wake_time(), *times])

    def held_notices(self) -> Iterator[str]:
        yield from self._groups.held_notices()
        for summary in self._state.summaries.values():
            yield from (*summary.sources, *summary.strays)
        yield from (
            each.all_clear.id for each in self._state.incidents.values() if each.all_clear and each.shown
        )

    def _with_aftermath(self, incident: Incident, notice: ReceivedNotice) -> ReceivedNotice:
        """Marks a miss that comes of a failure which has woken somebody already, and remembers the others."""
        if notice.kind not in ("run.failed", "run.missed"):
            return notice
        root_key = root_of(notice.fields)
        root = self._state.incidents.get(incident_key(root_key, "runs")) if root_key else None
        if root is not None and root.shown is None and notice.text("blocked_by") in root.run_ids:
            return replace(notice, is_aftermath=True)
        incident.run_ids = (*incident.run_ids, notice.text("run_id"))[-_MAX_RUNS_REMEMBERED:]
        return notice

    def _take_problem(self, incident: Incident, notice: ReceivedNotice, now: float) -> list[Page]:
        if (state := notice.state) and state.first_sequence > incident.first_sequence:
            incident.first_sequence = state.first_sequence
            # If the last all-clear never came, people may have closed the old incident in their minds.
            is_old = now - max(incident.paged_times.values(), default=now) >= self._remind_seconds
            incident.must_reopen = is_old and incident.shown == "singly"
        incident.all_clear = None
        if incident.shown is None:
            return self._open(incident, notice, now)
        return self._repeat(incident, notice, now)

    def _take_overtaken(self, incident: Incident, notice: ReceivedNotice, now: float) -> list[Page]:
        """Takes a problem's notice that is a copy, or that a later one overtook. Only news is paged."""
        assert notice.state is not None
        if incident.shown is not None:
            is_news = notice.problem not in incident.paged_times and not notice.is_warning
            is_current = notice.state.first_sequence == incident.first_sequence
            return self._repeat(incident, notice, now) if is_news and is_current else []
        if (
            all_clear := incident.all_clear
        ) is None or notice.state.first_sequence <= incident.first_sequence:
            return []
        return self._take_problem(incident, notice, now) + self._take_all_clear(incident, all_clear, now)

    def _take_all_clear(self, incident: Incident, notice: ReceivedNotice, now: float) -> list[Page]:
        if incident.shown is not None:
            times = incident.opening_times
            if len(times) == _FLAPPING_OPENINGS and times[-1] - times[0] < _FLAPPING_SECONDS:
                incident.all_clear = notice
                return []
            return self._close(incident, notice)
        state = notice.state
        is_unknown = state.first_sequence > incident.first_sequence if state else not incident.opening_times
        if not is_unknown:
            return []
        # Either the state was lost, and a pager has the incident open, or its problem is still on the way.
        incident.all_clear, summary = notice, self._summary(notice.subject)
        page = replace(page_for(notice, "close"), is_quiet=not summary.admits_stray(notice, now))
        return [page, *(summary.close_earlier(notice) if state else ())]

    def _open(self, incident: Incident, notice: ReceivedNotice, now: float) -> list[Page]:
        summary, state = self._summary(notice.subject), notice.state
        incident.is_inherited = state is not None and (
            state.first_sequence < self._state.created_time * 1_000_000
            or (state.sequence != state.first_sequence and not incident.opening_times)
        )
        incident.opening_times = (*incident.opening_times, now)[-_FLAPPING_OPENINGS:]
        incident.paged_times, incident.is_warning = {notice.problem: now}, notice.is_warning
        pages = summary.close_earlier(notice) if incident.is_inherited else []
        root = root_of(notice.fields)
        if (root and self._groups.has_page_for(root)) or summary.admits_single(now):
            incident.shown = "singly"
            return [page_for(notice, "open"), *pages]
        incident.shown = "in_summary"
        summary.add(notice, now)
        return pages

    def _repeat(self, incident: Incident, notice: ReceivedNotice, now: float) -> list[Page]:
        if notice.is_warning and not incident.is_warning:
            # After an alarm, a warning is no news.
            incident.paged_times.setdefault(notice.problem, max(incident.paged_times.values()))
        if incident.shown == "in_summary":
            summary = self._summary(notice.subject)
            if notice.problem in incident.paged_times:
                summary.count_repeat(now)
            else:
                incident.paged_times[notice.problem] = now
                summary.add(notice, now)
            incident.is_warning &= notice.is_warning
            return []
        incident.unpaged[notice.problem] = notice
        incident.repeats += 1
        return self._remind(incident, now)

    def _remind(self, incident: Incident, now: float) -> list[Page]:
        """Pages for the notices that have been counted, if one of them is due."""
        due = [
            each for problem, each in incident.unpaged.items() if self._remind_time(incident, problem) <= now
        ]
        if not due:
            return []
        is_new = any(each.problem not in incident.paged_times for each in due)
        notice = max(
            due if is_new else incident.unpaged.values(),
            key=lambda each: (not each.is_warning, each.state.sequence if each.state else 0),
        )
        # A pager keeps the urgency that an incident was opened with.
        reopens = incident.must_reopen or (incident.is_warning and not notice.is_warning)
        action: Action = "open" if reopens else "remind"
        page = page_for(notice, action) if is_new or reopens else reminder(notice, action, incident.repeats)
        incident.paged_times |= dict.fromkeys(incident.unpaged, now)
        incident.unpaged, incident.repeats, incident.must_reopen = {}, 0, False
        if not reopens:
            return [page]
        incident.is_warning = notice.is_warning
        return [quiet_close(notice.incident, "A new incident takes its place."), page]

    def _close(self, incident: Incident, notice: ReceivedNotice) -> list[Page]:
        page = page_for(notice, "close")
        pages = [page]
        if incident.shown == "in_summary":
            pages = [replace(page, is_quiet=True)] if incident.is_inherited else []
            pages += self._summary(notice.subject).remove(notice.incident, notice.id)
        incident.shown, incident.all_clear, incident.must_reopen = None, None, False
        incident.paged_times, incident.unpaged, incident.repeats = {}, {}, 0
        return pages

    def _wake(self, key: str, now: float) -> list[Page]:
        incident = self._state.incidents[key]
        if incident.shown and incident.all_clear and incident.heard_time + _STEADY_SECONDS <= now:
            pages = self._close(incident, incident.all_clear)
        elif self._forget_time(incident) <= now:
            del self._state.incidents[key]
            if incident.shown == "in_summary":
                return self._summary(incident.subject).remove(key)
            return (
                [quiet_close(key, "Nothing has been heard of it for over a year.")] if incident.shown else []
            )
        else:
            pages = [] if incident.all_clear else self._remind(incident, now)
        self._set_timer(key)
        return pages

    def _set_timer(self, key: str) -> None:
        incident = self._state.incidents[key]
        if incident.shown and incident.all_clear:
            time = incident.heard_time + _STEADY_SECONDS
        else:
            remind_times = (self._remind_time(incident, problem) for problem in incident.unpaged)
            time = min([self._forget_time(incident), *remind_times])
        if time < self._wake_times.get(key, math.inf):
            self._wake_times[key] = time
            heapq.heappush(self._heap, (time, key))

    def _remind_time(self, incident: Incident, problem: str) -> float:
        paged_time = incident.paged_times.get(problem)
        return -math.inf if paged_time is None else paged_time + self._remind_seconds

    def _forget_time(self, incident: Incident) -> float:
        return incident.heard_time + (_SILENCE_SECONDS if incident.shown else _MEMORY_SECONDS)

    def _summary(self, subject: IncidentSubject) -> Summary:
        summaries = self._state.summaries
        if subject not in summaries:
            summaries[subject] = Summary(f"summary#{subject}#{self._target}", subject)
        return summaries[subject]
