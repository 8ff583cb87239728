"""Explains a run that has steps, by the step that tells most, and one step of such a run."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ....messages.amounts import counted, format_duration
from ....messages.names import parent_id_of
from ....messages.plain_words import ending_words, words
from ....rules.runs.model import Run
from ....rules.runs.step_outcomes import has_failed
from ..telling_step import telling_step
from ..wording import excerpt, run_command
from .facts import Account, Facts

_MAX_STEPS_NAMED = 3

# Explains a run without steps. A step that has been to the gate is like one.
Explainer = Callable[[Facts, Run], Account]


def explain_run_of_steps(facts: Facts, run: Run, explain: Explainer) -> Account:
    sentences, advice = [_summary(facts, run)], []
    steps, step = run.step_runs.values(), telling_step(run)
    if step is not None and run.state != "succeeded":
        assert step.step is not None
        account = explain_step(facts, step, explain)
        first, *rest = account.sentences
        subject = f"Its step {excerpt(step.step)}"
        sentences += [subject + first[2:] if first.startswith("It ") else f"{subject}: {first}", *rest]
        advice += account.advice
    elif ran := [each for each in steps if each.attempt >= 1 and _seconds(each)]:
        longest = max(ran, key=_seconds)
        sentences.append(f"The longest was {_names([longest])}, at {format_duration(_seconds(longest))}.")
    if failed := [each for each in steps if has_failed(each) and each is not step]:
        also = " also" * (step is not None and has_failed(step))
        sentences.append(f"{_names(failed)}{also} failed.")
        advice.append(f"See why {_names(failed[:1])} failed: {run_command('why', failed[0].run_id)}")
    if skipped := [each for each in steps if each.reason == "upstream_failed"]:
        sentences.append(f"{_names(skipped)} could therefore not run.")
    return Account(sentences, advice)


def explain_step(facts: Facts, step: Run, explain: Explainer) -> Account:
    """Explains one step. `facts.steps` has the others."""
    own = facts.run_definition.steps.get(step.step or "")
    before = [facts.steps[name] for name in own.after if name in facts.steps] if own else []
    if step.graph is not None and step.graph.reuses:
        earlier = parent_id_of(step.graph.reuses)
        return Account([f"It was not run again: the rerun keeps the outcome that it had in {earlier}."])
    if step.is_open and step.open_predecessors:
        unfinished = [each for each in before if each.is_open]
        advice = [f"See what holds that up: {run_command('why', each.run_id)}" for each in unfinished[:1]]
        return Account([f"It waits for {_names(unfinished) or 'the steps before it'}."], advice)
    if step.reason == "upstream_failed":
        root = next((each for each in facts.steps.values() if each.run_id == step.blocked_by), None)
        cause = f"the step {_names([root])} {ending_words(root.state)}" if root else "an earlier step failed"
        if root is not None and root.state == "succeeded":
            cause = f"the step {_names([root])} had been given up when its completion came"
        advice = [f"See what became of that step: {run_command('why', root.run_id)}"] if root else []
        return Account([f"It was skipped, because {cause}."], advice)
    if step.reason == "not_needed":
        if own and own.when == "failed":
            return Account(['It was not needed: it has `when = "failed"`, and no step before it failed.'])
        return Account(["It was not needed, because a step before it was not."])
    return explain(replace(facts, run=step, run_definition=facts.run_definition.job(step.step)), step)


def _summary(facts: Facts, run: Run) -> str:
    counts = Counter(
        "waiting" if step.is_open and step.attempt < 1 else words(step.state)
        for step in run.step_runs.values()
    )
    tally = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    took = format_duration((run.close_time or facts.now) - (run.dispatch_time or facts.now))
    state = f"has been going for {took}"
    if run.close_time is not None:
        state = f"{ending_words(run.state)} at {facts.at(run.close_time)}, after {took}"
    return f"It {state}, with {counted(run.step_count, 'step')}: {tally}."


def _seconds(step: Run) -> float:
    began = step.current_try.start_time or step.current_try.sent_time
    return max(0.0, step.close_time - began) if began and step.close_time else 0.0


def _names(steps: Iterable[Run]) -> str:
    names = [excerpt(step.step or "") for step in steps]
    if len(names) > _MAX_STEPS_NAMED + 1:
        names[_MAX_STEPS_NAMED:] = [f"{len(names) - _MAX_STEPS_NAMED:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
