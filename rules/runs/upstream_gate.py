"""Holds a start until the due times that it needs of its upstreams have succeeded, or its wait times out.

A transition reads nothing. It leaves questions in `out.upstream_questions`, and whoever has made it reads
the answers and makes it again. A start whose question has no answer waits, and is looked at again at once.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ...messages.definition import Definition
from ...messages.names import format_run_id
from ..times import timetable
from ..upstreams.model import Finding, Progress, Question, UpstreamWait
from ..upstreams.periods import name_beside, upstream_key
from . import outcomes
from .draft import Draft
from .model import Obstacle, Run, ScheduleStatus
from .waiting import hold, release

# A start lists this many missing due times, and beyond them the first of each upstream.
MAX_MISSING = 200
# A start that comes to the gate later than this has been held up, and its upstream probably has been too.
_LATE_SECONDS = 5.0
# An upstream that is busy nine tenths of the time needs about this many times an outage to catch up.
_CATCH_UP_FACTOR = 10
_ASK_AGAIN_SECONDS = 5.0
# The sweep finds a waiting schedule by its wake time, so even a wait without a limit has one.
_LONGEST_SLEEP_SECONDS = 86_400
# That of a start which ignores its upstreams.
PASSED = UpstreamWait()


def pass_upstreams(draft: Draft, starts: list[Run]) -> list[Run]:
    """Returns the starts that need wait for no upstream, and holds or misses the others."""
    starts = [check_again(draft, run) if _began_in_the_future(draft, run) else run for run in starts]
    waits = (run.upstream_wait for run in starts if not run.manual)
    grace_until = max((wait.grace_until for wait in waits if wait), default=0.0)
    passed = []
    for run in starts:
        wait = run.upstream_wait
        if _must_begin_wait(draft, run):
            wait = _begin_wait(draft, run, grace_until)
            grace_until = grace_until if run.manual else wait.grace_until
        if wait is None or not wait.progress:
            passed.append(run)
        elif released := _review(draft, run, wait):
            passed.append(released)
    return passed


def is_held(run: Run) -> bool:
    return bool(run.waiting_for) and run.waiting_for[0].kind == "upstream"


def check_again(draft: Draft, run: Run) -> Run:
    """Makes a start that has not been sent pass its upstreams anew."""
    run = draft.edit(run)
    run.upstream_wait = None
    return run


def change_upstreams(draft: Draft, status: ScheduleStatus, definition: Definition) -> None:
    """Notes the upstreams that a new revision has. If it has none, that ends every wait for them."""
    if definition is not draft.definition or status == "deleted":
        links = () if status == "deleted" else definition.after
        draft.out.upstream_keys = tuple(sorted({upstream_key(draft.key, link) for link in links}))
    for run in () if definition.after else draft.waiting():
        if run.upstream_wait is not None and run.upstream_wait.progress:
            run = check_again(draft, run)
            if is_held(run):
                release(draft, run, draft.now).blocked_by = None
    if definition.after and definition.after != draft.definition.after:
        # No other edit makes a start wait again that a time-out has let go.
        for run in draft.waiting():
            if run.upstream_wait is not None and run.upstream_wait.has_timed_out and not is_held(run):
                check_again(draft, run)


def expiry(draft: Draft, run: Run) -> float | None:
    """Returns until when an automatic start that has come to this check may still begin.

    The check itself ends a wait at the catchup window. A start that goes after a time-out has a new window.
    """
    if is_held(run):
        return None
    has_timed_out = run.upstream_wait is not None and run.upstream_wait.has_timed_out
    return (run.desired_time if has_timed_out else run.actual_time) + draft.definition.catchup_window_seconds


def next_look_time(draft: Draft, run: Run) -> float:
    """Returns when a held start needs another look, if no news of its upstreams comes."""
    wait = run.upstream_wait or PASSED
    if not wait.progress or _has_unread(wait.progress):
        return draft.context.watermark or draft.now
    if (end := wait_end(draft, run, wait)) <= draft.now:
        return draft.now + _ASK_AGAIN_SECONDS
    return end if end < math.inf else (draft.now // _LONGEST_SLEEP_SECONDS + 1) * _LONGEST_SLEEP_SECONDS


def wait_end(draft: Draft, run: Run, wait: UpstreamWait) -> float:
    return wait_end_under(draft.definition, run, wait)


def wait_end_under(definition: Definition, run: Run, wait: UpstreamWait) -> float:
    end = run.actual_time + wait.late_seconds + wait.timeout_seconds
    return min(max(end, wait.extended_until), _window_end(definition, run))


def _timeout_seconds(draft: Draft, run: Run) -> float:
    definition = draft.definition
    if definition.upstream_timeout_seconds is not None:
        return definition.upstream_timeout_seconds
    following = None if run.manual else timetable(definition.times).next_after(run.nominal_time)
    return math.inf if following is None else following - run.actual_time


def _window_end(definition: Definition, run: Run) -> float:
    if run.manual or definition.backend == "v1":
        return math.inf
    return run.actual_time + definition.catchup_window_seconds


def _must_begin_wait(draft: Draft, run: Run) -> bool:
    """Says whether this is the start of a due time that has yet to be checked, or must be checked anew."""
    wait = run.upstream_wait
    if wait is None:
        return not (run.attempt >= 1 or run.waits_for_pool or run.is_trigger or run.step)
    if wait.progress:
        return not is_held(run)  # a window has interrupted the wait, and may have held the upstream too
    return run.attempt < 1 and 0 < wait.definition_revision != draft.record.definition_revision


def _began_in_the_future(draft: Draft, run: Run) -> bool:
    """Says whether the clock has jumped back since a wait began or was extended, putting off its end."""
    wait = run.upstream_wait
    if wait is None or not wait.progress or wait.has_timed_out:
        return False
    extended_from = wait.extended_until - max(wait.timeout_seconds, _ASK_AGAIN_SECONDS)
    return max(run.actual_time + wait.late_seconds, extended_from) > draft.now + _LATE_SECONDS


def _begin_wait(draft: Draft, run: Run, grace_until: float) -> UpstreamWait:
    """Returns a new wait. A start that comes during a catch-up shares the grace of those that are late."""
    late_seconds = draft.now - run.actual_time
    if run.manual:
        grace_until = math.inf
    elif late_seconds > _LATE_SECONDS:
        grace_until = max(grace_until, draft.now + _CATCH_UP_FACTOR * late_seconds)
    else:
        late_seconds = 0.0
    return _for_definition(draft, run, UpstreamWait(late_seconds=late_seconds, grace_until=grace_until))


def _for_definition(draft: Draft, run: Run, wait: UpstreamWait) -> UpstreamWait:
    progress = tuple(Progress(upstream_key(draft.key, link)) for link in draft.definition.after)
    kept = wait.late_seconds, wait.grace_until
    return UpstreamWait(
        draft.record.definition_revision, progress, *kept, timeout_seconds=_timeout_seconds(draft, run)
    )


def _review(draft: Draft, run: Run, wait: UpstreamWait) -> Run | None:
    """Takes in what there is to know of a start's upstreams, and returns the start if it may go on."""
    if wait.definition_revision != draft.record.definition_revision:
        wait = _for_definition(draft, run, wait)
    end = wait_end(draft, run, wait)
    if is_held(run) and draft.now < end and not (_has_unread(wait.progress) or _has_news(draft, wait)):
        return None
    findings = _ask(draft, run, wait, wants_root=end <= draft.now)
    if findings is None:
        # Whatever it knew may be out of date, and it has to come back for that.
        _hold(draft, run, replace(wait, progress=tuple(replace(p, is_blocked=False) for p in wait.progress)))
        return None
    wait = _with_findings(wait, findings)
    if all(progress.is_done for progress in wait.progress):
        return _let_pass(draft, run, wait)
    if end <= draft.now and not _has_unread(wait.progress):
        root = next((each.root for each in findings if each.progress.gap is not None), None)
        _on_time_out(draft, run, _with_grace(draft, run, wait, findings), root)
    else:
        _hold(draft, run, wait)
    return None


def _has_unread(progress: Sequence[Progress]) -> bool:
    return not all(each.is_done or each.is_blocked for each in progress)


def _has_news(draft: Draft, wait: UpstreamWait) -> bool:
    changed = draft.prefetched.upstreams.news.get(draft.key, ())
    return changed is None or any((each.key, each.gap) in changed for each in wait.progress)


def _ask(draft: Draft, run: Run, wait: UpstreamWait, *, wants_root: bool) -> list[Finding] | None:
    """Returns a finding for each upstream, or else leaves the questions."""
    is_backfill, answers = run.from_backfill, draft.prefetched.upstreams.findings
    # A backfill's times are all those of one definition.
    edited_key = draft.key if draft.record.definition_revision > 1 and not is_backfill else None
    room = max(1, MAX_MISSING - len(wait.missing)) if wait.has_timed_out else 0
    period = run.nominal_time, run.previous_nominal_time
    questions = [
        Question(link, *period, progress, is_backfill, edited_key, room, wants_root)
        for link, progress in zip(draft.definition.after, wait.progress, strict=True)
    ]
    if all(question in answers for question in questions):
        return [answers[question] for question in questions]
    if draft.out.upstream_questions is None:
        draft.out.upstream_questions = []
    draft.out.upstream_questions += questions
    return None


def _with_findings(wait: UpstreamWait, findings: list[Finding]) -> UpstreamWait:
    missing = dict.fromkeys(wait.missing)
    for finding in findings:
        listed = finding.missing[: max(1, MAX_MISSING - len(missing))]
        missing |= dict.fromkeys((finding.progress.key, time) for time in listed)
    return replace(
        wait,
        progress=tuple(finding.progress for finding in findings),
        cleared_time=max(wait.cleared_time, *(finding.cleared_time for finding in findings)),
        missing=tuple(missing),
    )


def _with_grace(draft: Draft, run: Run, wait: UpstreamWait, findings: list[Finding]) -> UpstreamWait:
    """Lets the time-out count from when the upstream's run is sent, if an outage has made that late."""
    end, listening_since = wait_end(draft, run, wait), draft.context.listening_since
    grace_until = wait.grace_until
    if end < listening_since:
        grace_until = max(grace_until, listening_since + _CATCH_UP_FACTOR * (listening_since - end))
    # The start cannot go without the upstream that has the least hope.
    sent_times = (finding.gap_sent_time for finding in findings if finding.progress.is_blocked)
    # A time in the future is from before the clock jumped back, and so earns no more.
    sent_time = min(0.0 if draft.now + _LATE_SECONDS < time < math.inf else time for time in sent_times)
    timeout_seconds = wait.timeout_seconds
    if sent_time == math.inf:
        sent_time, timeout_seconds = draft.now, max(timeout_seconds, _ASK_AGAIN_SECONDS)
    extended_until = min(grace_until, sent_time + timeout_seconds)
    return replace(wait, grace_until=grace_until, extended_until=max(wait.extended_until, extended_until))


def _on_time_out(draft: Draft, run: Run, wait: UpstreamWait, root: str | None) -> None:
    """Ends the wait, once no success of an upstream can be on its way from before the time-out."""
    end, applied_until = wait_end(draft, run, wait), draft.prefetched.upstreams.applied_until
    unproven = [p.key for p in wait.progress if p.is_blocked and applied_until.get(p.key, 0.0) < end]
    may_run = draft.context.listening_since <= _window_end(draft.definition, run)
    if end > draft.now:
        _hold(draft, run, wait)
    elif unproven:
        _hold(draft, run, wait)
        draft.out.proofs_wanted += tuple(unproven)
    elif draft.definition.on_upstream_timeout == "run" and may_run:
        progress = tuple(replace(each, is_blocked=False) for each in wait.progress)
        _hold(draft, run, replace(wait, progress=progress, has_timed_out=True, cleared_time=end))
    else:
        draft.measure("upstream_timeouts", 1, "miss")
        run = draft.edit(_hold(draft, run, wait))
        run.blocked_by = root or run.blocked_by  # so that its alarm joins the root's incident
        outcomes.miss(draft, run, "upstream_timeout", "upstream")


def _hold(draft: Draft, run: Run, wait: UpstreamWait) -> Run:
    open_ones = [each for each in wait.progress if not each.is_done] or wait.progress
    names = dict.fromkeys(name_beside(draft.key, each.key) for each in open_ones)
    run = hold(draft, run, tuple(Obstacle("upstream", name) for name in names))
    if run.upstream_wait != wait:
        run = draft.edit(run)
        gaps = (format_run_id(each.key, each.gap) for each in open_ones if each.gap is not None)
        run.upstream_wait, run.blocked_by = wait, next(gaps, None)
    return run


def _let_pass(draft: Draft, run: Run, wait: UpstreamWait) -> Run | None:
    run = draft.edit(run)
    run.upstream_wait = UpstreamWait(wait.definition_revision)
    if wait.has_timed_out:
        run.upstream_wait = UpstreamWait(has_timed_out=True, missing=wait.missing)
        draft.measure("upstream_timeouts", 1, "run")
    if is_held(run):
        release(draft, run, wait.cleared_time).blocked_by = None
        draft.measure("upstream_wait", max(0.0, run.desired_time - run.actual_time - wait.late_seconds))
    if not wait.has_timed_out and (window_end := _window_end(draft.definition, run)) <= draft.now:
        run.current_try.expires_at = window_end
        is_too_late = wait.cleared_time >= window_end
        outcomes.miss(draft, run, "buffer_expired", "upstream" if is_too_late else "scheduler_delay")
        return None
    return run
