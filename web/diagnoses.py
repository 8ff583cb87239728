"""Asks the doctor for the overview. It needs live queues, so the question goes by the broker."""

import asyncio
from typing import NamedTuple

from ..messages.identities import Principal, Scope
from ..messages.limits import MAX_EXAMINED_SCHEDULES
from ..messages.names import ALL_NAMESPACES
from ..sdk import AsyncClient, BrokerError, Diagnosis, DuelineError
from ..sdk.client.relay import Relay
from .site import Site
from .store_reads import ReadCache

_PATIENCE_SECONDS = 1.5
# While the next is awaited, a diagnosis counts for this long, or for twice what it took.
_GRACE_SECONDS = 3.0


class Health(NamedTuple):
    """The latest diagnosis, if there is one. `doubt` says why it may no longer hold."""

    diagnosis: Diagnosis | None
    doubt: str | None = None


class Diagnoses:
    def __init__(self, site: Site, client: AsyncClient, relay: Relay) -> None:
        self._site = site
        self._client = client
        self._relay = relay
        self._answers = ReadCache[Diagnosis]()
        self._latest: dict[Scope, Diagnosis] = {}
        self._took_seconds: dict[Scope, float] = {}
        self._unanswered_since: dict[Scope, float] = {}

    def notice_change(self) -> None:
        self._answers.forget()

    async def health(self, viewer: Principal) -> Health:
        scope, clock = viewer.scope("read"), self._site.reader.clock
        if self._site.why_not_ready():
            return Health(self._latest.get(scope), "The doctor cannot be asked until this node is ready.")
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return Health(await self._answers.get(scope, lambda: self._examine(viewer)))
        except TimeoutError:
            latest, grace = self._latest.get(scope), max(_GRACE_SECONDS, 2 * self._took_seconds.get(scope, 0))
            is_prompt = clock() - self._unanswered_since.get(scope, 0) < grace
            is_recent = latest and clock() - latest.time.timestamp() < 10 * grace
            return Health(latest, None if is_prompt and is_recent else "The doctor has not answered yet.")
        except (DuelineError, BrokerError) as error:
            return Health(self._latest.get(scope), f"The doctor did not answer: {error}.")

    async def _examine(self, viewer: Principal) -> Diagnosis:
        scope, clock = viewer.scope("read"), self._site.reader.clock
        client = self._client if scope is None else self._site.client_of(viewer, self._relay)
        began = clock()
        self._unanswered_since.setdefault(scope, began)
        found = await client.doctor(namespace=ALL_NAMESPACES, limit=MAX_EXAMINED_SCHEDULES)
        self._latest[scope], self._took_seconds[scope] = found, clock() - began
        self._unanswered_since.pop(scope, None)
        return found
