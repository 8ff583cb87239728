"""The gateway checks commands and routes them to their shards. It answers queries itself, from the store."""

from collections.abc import Callable

import msgspec

from ..broker import topology
from ..broker.transport import BrokerError
from ..messages.alike_definitions import AlikeDefinitions
from ..messages.commands import Backfill, Change, Command, PutSchedule, Query, Selection, Trigger
from ..messages.definition import Definition
from ..messages.errors import Refusal
from ..messages.internal import Marker
from ..messages.names import schedule_key
from ..messages.replies import success
from ..messages.requests import NotUnderstood, read_command
from ..rules.ordering import phases_of
from ..rules.times import check_times
from ..store.database import StoreError
from . import mail
from .executor import WorkQueues
from .metrics import Metrics
from .reception import Gathering, Reception

AnswerQuery = Callable[[Query, float], object]


class _Planned(msgspec.Struct, frozen=True, gc=False):
    command: Change | Query
    key: str | None
    definition: Definition | None = None
    is_query: bool = False


class Gateway(Reception):
    def __init__(
        self,
        answers_queue: str,
        name: str,
        shard_count: int,
        metrics: Metrics,
        work_queues: WorkQueues,
        answer_query: AnswerQuery,
    ) -> None:
        super().__init__(topology.COMMANDS, answers_queue, name, shard_count, metrics)
        self._work_queues = work_queues
        self._answer_query = answer_query

    def _plan(self, gathering: Gathering, now: float) -> None:
        accepted: list[tuple[int, _Planned]] = []
        declared: dict[str | None, Refusal | None] = {}
        definitions, has_reply_to = AlikeDefinitions(), bool(gathering.delivery.reply_to)
        for position, item in enumerate(gathering.items):
            try:
                planned = _check(item, definitions, has_reply_to)
                if planned.definition is not None and planned.definition.protocol != "watch":
                    self._declare(planned.definition, declared)
                accepted.append((position, planned))
            except Refusal as refusal:
                self._refuse(gathering, position, refusal, keep=isinstance(refusal, NotUnderstood))
        phases = phases_of([(planned.key, planned.is_query) for _, planned in accepted])
        gathering.phases.extend([accepted[index] for index in phase] for phase in phases)

    def _declare(self, definition: Definition, declared: dict[str | None, Refusal | None]) -> None:
        queue = None if definition.protocol == "celery" else definition.queue
        if queue not in declared:
            declared[queue] = self._link_celery() if queue is None else self._declare_work_queue(queue)
        if refusal := declared[queue]:
            raise refusal

    def _declare_work_queue(self, queue: str) -> Refusal | None:
        try:
            self._work_queues.declare(queue)
        except BrokerError as error:
            problem = f"queue: {topology.work_queue(queue)} could not be declared: {error}"
            return Refusal(problem, code="unavailable")
        return None

    def _link_celery(self) -> Refusal | None:
        try:
            self._work_queues.link_celery()
        except BrokerError as error:
            return Refusal(f"protocol: Celery's exchanges could not be bound: {error}", code="unavailable")
        return None

    def _perform(self, gathering: Gathering, position: int, planned: _Planned, now: float) -> None:
        command = planned.command
        if planned.is_query:
            assert isinstance(command, Query)
            try:
                gathering.replies[position] = success(self._answer_query(command, now))
            except Refusal as refusal:
                self._refuse(gathering, position, refusal)
            except StoreError as error:
                self._refuse(gathering, position, Refusal(str(error), code="unavailable"))
            return
        if isinstance(command, PutSchedule):
            command = msgspec.structs.replace(command, definition={})
        elif isinstance(command, Trigger | Backfill) and command.request_id is None:
            # So that a repeat between our own actors does not run it twice.
            command = msgspec.structs.replace(command, request_id=f"{gathering.name}.{position}")
        original = (
            None if gathering.delivery.reply_to else (gathering.encoding, self._body_of(gathering, position))
        )
        self._forward(gathering, position, planned.key or "", command, planned.definition, original)

    def _pass_marker(self, shard: int, marker: Marker) -> None:
        self._messages.append(mail.batch(topology.CALLBACK_QUEUE, shard, [marker]))


def _check(item: object, definitions: AlikeDefinitions, has_reply_to: bool) -> _Planned:
    command = read_command(item)
    if isinstance(command, PutSchedule):
        return _Planned(
            command, schedule_key(command.namespace, command.schedule), _read(command, definitions)
        )
    key = None
    if isinstance(command, Command | Selection) and command.schedule is not None:
        key = schedule_key(command.namespace, command.schedule)
    is_query = isinstance(command, Query)
    if is_query and not has_reply_to:
        raise Refusal(f"reply_to: a query needs this AMQP property, for example {topology.REPLIES_QUEUE}")
    return _Planned(command, key, is_query=is_query)


def _read(command: PutSchedule, definitions: AlikeDefinitions) -> Definition:
    try:
        definition = definitions.read(command.definition)
        check_times(definition.times)
    except Refusal as refusal:
        raise Refusal(
            *(f"{command.schedule}: {problem}" for problem in refusal.problems), code=refusal.code
        ) from None
    return definition
