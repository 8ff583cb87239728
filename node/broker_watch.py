"""Notices what a quiet node would miss: a broker that takes no publishes, or a queue that is gone or full."""

import asyncio
import itertools
import time
import uuid
from collections.abc import Callable

import structlog

from ..broker import topology
from ..broker.policy_repair import Rescuer, trim_full_queues
from ..broker.transport import BrokerError, Outgoing, Session, acknowledge
from ..messages.identities import Signer

log = structlog.get_logger()

_PROBE_SECONDS = 1.0
_SLOW_SECONDS = 2.0
_TIMEOUT_SECONDS = 20.0
_PROBES_BETWEEN_DECLARATIONS = 5
_PROBE_PREFETCH = 16
_REPAIR_SECONDS = 5.0
_BLOCKED = "the broker confirms no publishes; it hangs, or has a memory or disk alarm"


class BrokerWatch:
    def __init__(
        self,
        session: Session,
        store_id: str,
        count_own_letters: Callable[[], int] = int,
        signer: Signer | None = None,
    ) -> None:
        self._session = session
        self._store_id = store_id
        self._rescuer = Rescuer(session, count_own_letters, signer)
        self._probe: Outgoing | None = None
        self._asked_time: float | None = None

    def trouble(self) -> str | None:
        asked_time = self._asked_time
        is_slow = asked_time is not None and time.monotonic() - asked_time > _SLOW_SECONDS
        return _BLOCKED if is_slow else None

    async def probe(self) -> None:
        if self._probe is None:
            # An exclusive queue touches no disk, has no leader to lose, and leaves nothing behind.
            queue = topology.probe_queue(uuid.uuid4().hex[:12])
            await self._session.declare_exclusive_queue(queue)
            await self._session.subscribe(queue, lambda delivery: acknowledge([delivery]), _PROBE_PREFETCH)
            self._probe = Outgoing(topology.DIRECT, queue, b"")
        self._asked_time = time.monotonic()
        (receipt,) = await self._session.publish([self._probe], _TIMEOUT_SECONDS)
        if receipt.outcome == "unknown":
            raise BrokerError(_BLOCKED)
        self._asked_time = None

    async def run(self) -> str:
        """Returns once the session should be given up, with the reason."""
        repairing = asyncio.create_task(self._repair())
        try:
            for count in itertools.count(1):
                await asyncio.sleep(_PROBE_SECONDS)
                await self.probe()
                if count % _PROBES_BETWEEN_DECLARATIONS == 0:
                    await topology.claim_virtual_host(self._session, self._store_id)
                    await topology.declare_shared(self._session)
        except BrokerError as error:
            return str(error)
        finally:
            repairing.cancel()
        raise AssertionError("the count has no end")

    async def _repair(self) -> None:
        while True:
            await asyncio.sleep(_REPAIR_SECONDS)
            try:
                for queue, count in (await trim_full_queues(self._session)).items():
                    report = log.warning if queue in topology.PAGE_QUEUES else log.debug
                    report("queue_trimmed", queue=queue, dropped=count)
                if count := await self._rescuer.rescue():
                    log.warning("sent_back_after_delivery_limit", messages=count)
            except BrokerError as error:
                log.warning("queues_not_repaired", error=str(error))
