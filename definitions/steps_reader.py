"""Reads a schedule's `steps` table, and refuses a graph that cannot run."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..messages.celery_tasks import DEFAULT_CELERY_QUEUE, definition_problems
from ..messages.definition import DeadlinePair, Definition, Sla, StepDefinition, When
from ..messages.errors import Refusal, collecting, problems_of, quoted, unknown
from ..messages.limits import MAX_GRAPH_STEPS
from ..messages.names import check_name
from ..messages.protocols import CAPABILITIES, StepProtocol
from ..messages.scalars import read_text, tidy_name
from ..messages.step_graph import StepGraph
from .keys import TEXT, Key, Schema, map_of, one_or_list, or_null, table_of, word_key
from .sla_reader import PAIR_KEYS, read_deadline_pair
from .tables import expect_table, key_label, plain, read_entries, read_table

MAX_INPUT_BYTES = 1024 * 1024

_INHERITED = (
    "queue",
    "input",
    "encoding",
    "timeout",
    "heartbeat_timeout",
    "claims",
    "retry",
    "pool",
    "priority",
)
_MAX_PROBLEMS = 20
_MAX_NAMES_SHOWN = 12


class StepsReader:
    """Reads steps in three passes: `as_written` for the source, `read` for each step, and `build` for all."""

    def __init__(self, schedule_keys: Mapping[str, Key]) -> None:
        inherited = {name: key for name, key in schedule_keys.items() if name in _INHERITED}
        self._keys = {
            "after": Key(_read_after, one_or_list(TEXT), "The steps that it waits for."),
            "when": word_key(
                When,
                "It runs once all of `after` have succeeded, have finished, or have finished with a failure. "
                "Default: succeeded.",
            ),
            "task": replace(schedule_keys["task"], help="What workers run. Default: the step's name."),
            "protocol": word_key(StepProtocol, "How it is started. Default: as the schedule."),
            **{
                name: replace(key, help=f"{key.help.partition(' Default:')[0]} Default: as the schedule.")
                for name, key in inherited.items()
            },
            "sla": Key(read_deadline_pair, table_of(PAIR_KEYS), "This step's deadlines."),
        }

    @property
    def schema(self) -> Schema:
        return map_of(or_null(table_of(self._keys)))

    def as_written(self, value: object) -> dict[str, Any]:
        """Returns the steps as `source` keeps them, which is without their inputs."""
        steps = expect_table(value)
        if not 0 < len(steps) <= MAX_GRAPH_STEPS:
            raise Refusal(f"expected 1 to {MAX_GRAPH_STEPS:,} steps, got {len(steps):,}")
        written: dict[str, Any] = {}
        problems: list[str] = []
        for given_name, table in steps.items():
            with collecting(problems, key_label(given_name)):
                if (name := _read_name(given_name)) in written:
                    raise Refusal("is the name of an earlier step too")
                keys = {} if table is None else expect_table(table)
                written[name] = plain({key: each for key, each in keys.items() if key != "input"})
        _refuse(problems)
        return written

    def read(self, written: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Returns what each step's keys mean."""
        steps = {}
        problems: list[str] = []
        for name, table in written.items():
            with collecting(problems, key_label(name)):
                steps[name] = read_table(table, self._keys)
                if missing := next(
                    (each for each in steps[name].get("after", ()) if each not in written), None
                ):
                    raise Refusal(f"after: the step {_unknown_step(missing, written)}")
                if steps[name].get("when", "succeeded") != "succeeded" and not steps[name].get("after"):
                    raise Refusal("when: applies only with after")
            if len(problems) > _MAX_PROBLEMS:
                break
        _refuse(problems)
        return steps

    def build(self, values: dict[str, Any], table: dict[str, Any]) -> None:
        """Gives a schedule's `values` their steps, and their steps' deadlines. `table` is what was given."""
        protocol = values.get("protocol", "dueline")
        if not (CAPABILITIES[protocol].is_sent and CAPABILITIES[protocol].reports_completion):
            raise Refusal(f'cannot apply with protocol = "{protocol}", as each is started and must report')
        sla: Sla = values.get("sla", Sla())
        steps: dict[str, StepDefinition] = {}
        deadlines: dict[str, DeadlinePair] = {}
        problems: list[str] = []
        for (name, own), given in zip(values["steps"].items(), table["steps"].values(), strict=True):
            with collecting(problems, key_label(name)):
                if "sla" in own:
                    if name in sla.steps:
                        raise Refusal(f"sla: is given in sla.steps.{key_label(name)} too")
                    deadlines[name] = own.pop("sla")
                steps[name] = self._step(own, (given or {}).get("input"), values, table)
        _refuse(problems)
        if (size := sum(len(step.input or b"") for step in steps.values())) > MAX_INPUT_BYTES:
            raise Refusal(
                f"their inputs of {size:,} bytes are over the limit of {MAX_INPUT_BYTES // 1024:,} KiB"
            )
        if cycle := StepGraph(Definition(steps=steps)).cycle():
            raise Refusal(f"these form a cycle: {_chain(cycle)}")
        values["steps"] = steps
        if deadlines:
            values["sla"] = Sla(sla.run, dict(sorted((sla.steps | deadlines).items())))

    def _step(
        self, own: dict[str, Any], given_input: object, values: dict[str, Any], table: dict[str, Any]
    ) -> StepDefinition:
        packed_input = self._keys["input"].read(given_input)
        if CAPABILITIES[own.get("protocol") or values.get("protocol", "dueline")].uses_celery_messages:
            queue = own.get("queue") or values.get("queue", DEFAULT_CELERY_QUEUE)
            merged = {
                "input": table.get("input") if given_input is None else given_input,
                "timeout": own.get("timeout", table.get("timeout")),
            }
            _refuse(definition_problems(own | {"queue": queue}, merged))
            own = own | {"queue": queue, "claims": False}
        fields = {self._keys[key].field or key: value for key, value in own.items()}
        return StepDefinition(input=packed_input, **fields)


def _read_name(value: object) -> str:
    with problems_of("name"):
        return check_name(tidy_name(read_text(value)), "name")


def _read_after(value: object) -> tuple[str, ...]:
    names = read_entries(value, lambda name: tidy_name(read_text(name)), MAX_GRAPH_STEPS)
    if "" in names:
        raise Refusal("expected the names of steps, and one is empty")
    return tuple(dict.fromkeys(names))


def _unknown_step(name: str, steps: Mapping[str, object]) -> str:
    said = unknown(name, steps)
    return said if len(steps) <= _MAX_NAMES_SHOWN or said.endswith('"?') else f"{quoted(name)} is unknown"


def _chain(cycle: list[str]) -> str:
    names = [key_label(name) for name in cycle]
    if len(names) > _MAX_NAMES_SHOWN:
        names[_MAX_NAMES_SHOWN - 3 : -2] = [f"{len(names) - _MAX_NAMES_SHOWN + 1:,} more"]
    return " after ".join(names)


def _refuse(problems: list[str]) -> None:
    if problems:
        more = ["more steps have problems"] if len(problems) > _MAX_PROBLEMS else []
        raise Refusal(*problems[:_MAX_PROBLEMS], *more)
