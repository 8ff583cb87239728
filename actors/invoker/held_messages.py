"""One shard's deliveries and markers that must wait, because requests before them are in a bulk step."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...broker.transport import Delivery
from ...messages.internal import Item, Marker, Requested
from ..runtime.sharded_writer import WorkBatch
from .buffer_tail import is_command
from .bulk_transitions import BulkTransition


class _Held(NamedTuple):
    message: Delivery | Marker
    steps: list[BulkTransition]
    has_commands: bool = False


class HeldMessages:
    def __init__(self) -> None:
        self._held: list[_Held] = []

    def release(
        self,
        shard: int,
        work_batches: Iterable[WorkBatch],
        markers: Iterable[Marker],
        waiting: Mapping[str, BulkTransition],
    ) -> tuple[list[Delivery], list[Item]]:
        """Takes in a turn's messages, and returns the deliveries and the markers that need not wait."""
        if not (waiting or self._held):
            return [work_batch.delivery for work_batch in work_batches if work_batch.delivery], list(markers)
        for work_batch in work_batches:
            if work_batch.delivery:
                requests = [item for item in work_batch.items if type(item) is Requested]
                steps = [step for item in requests if (step := waiting.get(item.key)) and step.has_requests]
                self._held.append(_Held(work_batch.delivery, steps, any(map(is_command, requests))))
        for marker in markers:
            steps = [step for step in waiting.values() if step.shard == shard and step.has_events]
            self._held.append(_Held(marker, steps))

        released, held, self._held, is_command_held = [], self._held, [], False
        for entry in held:
            # Commands are acknowledged in order, or a crash would repeat an earlier one but not a later one.
            if any(waiting.get(s.key) is s for s in entry.steps) or (entry.has_commands and is_command_held):
                self._held.append(entry)
                is_command_held |= entry.has_commands
            else:
                released.append(entry.message)
        return [m for m in released if isinstance(m, Delivery)], [
            m for m in released if isinstance(m, Marker)
        ]
