"""Prints the live log of `dueline dev`: one line for each thing that happens to a run or a deadline."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime

from rich.console import Console
from rich.text import Text

from ...broker import topology
from ...broker.transport import Delivery, Transport, acknowledge
from ...messages.amounts import format_duration
from ...messages.names import parse_run_id, split_key
from ...messages.plain_words import reason_words, words
from ...messages.values import unpack_value
from ...rules.paging.reading import read_notice
from ...rules.paging.wording import page_for
from ...rules.runs.effects import Transition
from ...rules.runs.model import Run
from ...rules.runs.notices import MISS_EXPLANATIONS
from ...sdk.connection import read_body

_STYLES = {
    "running": "cyan",
    "succeeded": "green",
    "sent": "green",
    "deferred": "blue",
    "retrying": "yellow",
    "skipped": "yellow",
    "cancelled": "magenta",
    "terminated": "magenta",
    "failed": "red",
    "timed_out": "red",
    "lost": "red",
    "missed": "red",
}
_ALARM_STATES = {
    "failure": ("ALARM", "bold red"),
    "warning": ("at risk", "yellow"),
    "success": ("all clear", "green"),
    "info": ("notice", "dim"),
}
_ALARM_QUEUE = "dueline.dev.alarms"
_ALARM_PREFETCH = 100
_SKIP_EXPLANATIONS = {
    "replaced": "a newer start took its place",
    "coalesced": "only the latest time is caught up",
    "paused": "the schedule is paused",
    "exhausted": "no actions remain",
    "deleted": "the schedule was deleted",
}
_MAX_DETAIL_CHARACTERS = 100
_MAX_LINES_AT_ONCE = 8


class LiveLog:
    def __init__(self, console: Console, name_width: int) -> None:
        self._console = console
        self._name_width = name_width
        # By the id of each open run, the state that each of its steps was last seen in.
        self._step_states: dict[str, dict[str, str]] = {}

    def __call__(self, transition: Transition) -> None:
        entered = {after for _, after in transition.moves if after in _STYLES}
        changed = transition.runs.values()
        runs = [run for run in changed if not run.step and run.state in entered and _is_news(run, transition)]
        steps = [run for run in changed if run.step and self._has_moved(run)]
        # A run begins before its steps, and ends after them.
        runs = sorted([*runs, *steps], key=lambda run: not run.is_open and run.step_count > 0)
        for run in changed:
            if run.step_count and not run.is_open:
                self._step_states.pop(run.run_id, None)
        name = split_key(transition.schedule.record.key)[1]
        for run in runs[:_MAX_LINES_AT_ONCE]:
            subject = f"due {_clock(run.nominal_time)}" + (f", step {run.step}" if run.step else "")
            self._print(name, words(run.state), _STYLES[run.state], f"{subject}  {_detail(run)}")
        if len(runs) > _MAX_LINES_AT_ONCE:
            self._print(name, "…", "dim", f"and {len(runs) - _MAX_LINES_AT_ONCE:,} more, all in the ledger")

    def _has_moved(self, step: Run) -> bool:
        """Says whether a step has entered a state that is shown. A wait for its predecessors is not."""
        if step.state not in _STYLES or step.state == "deferred" or (step.graph and step.graph.reuses):
            return False
        states = self._step_states.setdefault(step.parent_id, {})
        before, states[step.run_id] = states.get(step.run_id), step.state
        return before != step.state

    @asynccontextmanager
    async def showing_alarms(self, transport: Transport) -> AsyncIterator[None]:
        """Prints alarms meanwhile. Its queue is its own, which leaves `dueline.alerts` to `notify`."""
        session = await transport.connect("dueline dev")
        try:
            # This comes before the node, which may raise alarms as soon as it starts.
            await session.declare_exchange(topology.NOTICES, "topic")
            await session.declare_exclusive_queue(_ALARM_QUEUE)
            await session.bind(_ALARM_QUEUE, topology.NOTICES, "sla.#")
            await session.subscribe(_ALARM_QUEUE, self._show_alarm, _ALARM_PREFETCH)
            yield
        finally:
            await session.close()

    def _show_alarm(self, delivery: Delivery) -> None:
        acknowledge([delivery])
        with suppress(ValueError):
            notice = read_notice(read_body(delivery))
            page = page_for(notice, "inform")
            what, *advice = page.body.splitlines()
            self._print(notice.schedule, *_ALARM_STATES[page.severity], what)
            for line in advice:
                self._print("", "", "dim", line)

    def _print(self, name: str, state: str, style: str, detail: str) -> None:
        line = Text.assemble(
            (f"{datetime.now().astimezone():%H:%M:%S}  ", "dim"),
            (f"{name:<{self._name_width}}  ", "bold"),
            (f"{state:<9}  ", style),
            detail.rstrip(),
        )
        self._console.print(line, soft_wrap=True)


def _is_news(run: Run, transition: Transition) -> bool:
    """Says whether to print the run, which is not so for a heartbeat of one that was running already."""
    return ("running", "running") not in transition.moves or run.state != "running"


def _detail(run: Run) -> str:
    current = run.current_try
    blocker = parse_run_id(run.blocked_by or "")
    other = f"the run due {_clock(blocker.nominal_time)}" if blocker else "other runs"
    times = f" ({run.count:,} due times)" if run.count > 1 else ""
    match run.state:
        case "deferred" if run.waiting_for:
            return f"waits for {', '.join(f'the {each.kind} {each.name}' for each in run.waiting_for)}"
        case "deferred":
            return f"waits for {other}"
        case "running" if current.number > 1:
            return f"try {current.number}"
        case "running":
            waited = run.desired_time - run.actual_time
            return f"after waiting {format_duration(waited)} for {other}" if run.was_deferred else ""
        case "skipped" if run.step or run.reason in ("by_request", "window"):
            return reason_words(run.reason or "")
        case "skipped":
            return _SKIP_EXPLANATIONS.get(run.reason or "", f"{other} has not finished") + times
        case "missed":
            return MISS_EXPLANATIONS[run.reason or ""] + times
        case "retrying":
            return f"try {current.number - 1}: {_one_line(run.earlier_tries[-1].error or '')}"
    result = None if run.step_count else unpack_value(current.result)
    output = result.get("output") if isinstance(result, dict) else result
    said = _one_line(current.error or ("" if output is None else str(output).strip().rpartition("\n")[2]))
    if current.start_time is None or run.close_time is None:
        return said
    return f"took {format_duration(run.close_time - current.start_time)}" + (f": {said}" if said else "")


def _one_line(text: str) -> str:
    """Shortens the text and blanks its control characters, so that it cannot steer the terminal."""
    line = "".join(
        character if character.isprintable() else " " for character in text[:_MAX_DETAIL_CHARACTERS]
    )
    return line.strip() + ("…" if len(text) > _MAX_DETAIL_CHARACTERS else "")


def _clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%H:%M:%S}"
