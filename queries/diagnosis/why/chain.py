"""Tells the chain of steps and upstreams that holds a due time up, or that made it miss a deadline."""

from itertools import pairwise

from msgspec import Struct, field

from ....messages.diagnoses import ChainLink
from ....messages.identities import Scope, is_within
from ....messages.instants import optional_datetime, to_datetime
from ....messages.names import split_key
from ....rules.shell_commands import about_run
from ....rules.sla.alarms import name_of_job
from ....rules.sla.ancestors import is_pipeline
from ....rules.sla.causes import fault_of_root
from ....rules.sla.deadlines import checks_of
from ....rules.sla.latest_starts import Job, latest_starts
from ....rules.sla.outlooks import Outlooks
from ....rules.sla.roots import Link, Roots
from .facts import Account, Facts, is_due

# Of a longer chain, the middle is left out.
_MAX_LINKS = 50


class Chain(Struct, frozen=True):
    links: list[ChainLink] = []
    account: Account = field(default_factory=lambda: Account([]))


def chain_of(roots: Roots, facts: Facts, readable: Scope) -> Chain:
    """Returns the chain to the root, which is empty if nothing but the run itself is or was in the way."""
    run, key, time = facts.run, facts.key, facts.time
    if not is_pipeline(facts.definition) or (
        run.is_trigger if run else not is_due(facts.definition.times, time)
    ):
        return Chain()
    pipeline, target, as_of = roots.outlooks.pipeline, None, facts.now
    asked = pipeline.job_of(key, time, (run and run.step) or "", is_start=False)
    if pipeline[asked].status != "done":
        target = asked
    elif violation := next((v for v in facts.violations if v.blocked_by and not v.retracted_time), None):
        is_start = violation.violation_type == "START_TIME_BREACH"
        target, as_of = pipeline.job_of(key, time, violation.step, is_start=is_start), violation.limit
    if target is None:
        return Chain()
    is_failed = roots.outlooks[target].failed is not None
    # Times long past may have been pruned, and one still to come waits for nothing yet.
    if run is None and not (is_failed and time > facts.schedule.record.cursor):
        return Chain()
    links = roots.chain(target, as_of, to_the_end=not is_failed and as_of == facts.now)
    root = links[-1].ancestor
    if root.job == Job(key, time) or (root.job == asked and len(links) == 1):
        return Chain()
    account = Account([])
    words = fault_of_root(pipeline, links[-1], key, as_of)[1]
    is_at_fault = is_failed or as_of < facts.now
    if root.job[:2] != (key, time) and is_at_fault and is_within(readable, root.job.key):
        sentence = (
            f"The root is {name_of_job(root.job)}, due {facts.at(root.job.nominal_time)}, which {words}."
        )
        is_told = not root.job.step and any(
            gap.key == root.job.key and gap.time in (None, root.job.nominal_time) for gap in facts.gaps
        )
        account.sentences.extend([] if is_told else [sentence])
        if root.run is not None and root.status == "failed":
            rerun = about_run("rerun", root.run.parent_id, "--downstream")
            account.advice.append(f"Once the root is mended, run it and all that it held up again: `{rerun}`")
    starts = _latest_starts(facts, roots.outlooks, links)
    links = [link for link in links if is_within(readable, link.ancestor.job.key)]
    shown = links if len(links) <= _MAX_LINKS else [*links[: _MAX_LINKS // 2], *links[-_MAX_LINKS // 2 :]]
    return Chain([_link(roots.outlooks, each, starts) for each in shown], account)


def _latest_starts(facts: Facts, outlooks: Outlooks, links: list[Link]) -> dict[Job, float]:
    """Returns by when each job of the chain had to start, for the deadlines of the time that is explained."""
    jobs, limits = [link.ancestor.job for link in links], dict[Job, float]()
    for check in checks_of(facts.definition):
        is_start = check.violation_type == "START_TIME_BREACH"
        job = outlooks.pipeline.job_of(facts.key, facts.time, check.step, is_start=is_start)
        limit = check.time_for(facts.time).limit - (0.0 if is_start else outlooks.seconds_of(job))
        limits[job] = min(limit, limits.get(job, limit))
    end = outlooks.pipeline.end_of(facts.key, facts.time)
    own = [end, *outlooks.pipeline.after(end)] if end.step else []
    after = {job: outlooks.pipeline.after(job) for job in own}
    after |= {job: [earlier] for job, earlier in pairwise(jobs) if job not in after}
    return latest_starts(limits, after, {job: outlooks.seconds_of(job) for job in (*after, *jobs)})


def _link(outlooks: Outlooks, link: Link, starts: dict[Job, float]) -> ChainLink:
    ancestor, usual = link.ancestor, outlooks.pipeline.usual(link.ancestor.job)
    job, run = ancestor.job, ancestor.run
    namespace, name = split_key(job.key)
    return ChainLink(
        namespace=namespace,
        schedule=name,
        step=job.step or None,
        nominal_time=to_datetime(job.nominal_time),
        run_id=run.run_id if run else None,
        state=run.state if run else None,
        reason=run.reason if run else None,
        usual_seconds=usual.seconds if usual and not ancestor.is_join else None,
        latest_start_time=optional_datetime(starts.get(job)),
    )
