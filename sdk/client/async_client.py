"""Offers every command as a coroutine. `Client` derives its blocking methods from these."""

import os
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Self, Unpack

from ...broker.transport import Transport
from ...messages.definition import Overlap
from ...messages.diagnoses import Diagnosis, Explanation
from ...messages.history import HistoryEntry
from ...messages.identities import Grants, Role
from ...messages.logs import LogPage
from ...messages.names import DEFAULT_NAMESPACE
from ...messages.pools import PoolRecord
from ...messages.repairs import RerunResult, SkipResult
from ...messages.replies import (
    BackfillResult,
    Cluster,
    Description,
    Page,
    RunRecord,
    ScheduleSummary,
    ShardStatus,
)
from ...messages.states import BackfillScope
from ...messages.tokens import hash_token, new_token
from ...messages.violations import ComplianceReport, Violation
from ...messages.windows import WindowStatus
from ..connection import log, transport_for
from ..errors import DuelineError, checking_arguments
from .amqp import endpoint_for
from .commands import ChangeOptions, Filters, HistoryFilters, Sender, TimeLike
from .endpoint import Endpoint
from .logs import log_page, log_pages
from .replies import read_result
from .retries import Requester

DEFAULT_TIMEOUT_SECONDS = 30.0


def client_address(
    broker: str | Transport | Endpoint | None, server: str | None, token: str | None
) -> Transport | Endpoint:
    """Returns where a client goes. An argument beats a variable, and DUELINE_BROKER beats DUELINE_SERVER."""
    if broker and server:
        raise ValueError("server: cannot be given together with broker")
    if not (broker or server or os.environ.get("DUELINE_BROKER")):
        server = os.environ.get("DUELINE_SERVER")
    if not server:
        return broker if isinstance(broker, Endpoint) else transport_for(broker)
    from .http import HttpEndpoint

    with checking_arguments():
        return HttpEndpoint(server, token or os.environ.get("DUELINE_TOKEN"))


class AsyncClient:
    """Sends commands to Dueline from one event loop. It connects at the first call, and again as needed."""

    def __init__(
        self,
        broker: str | Transport | Endpoint | None = None,
        *,
        server: str | None = None,
        token: str | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._endpoint = endpoint_for(client_address(broker, server, token))
        self._sender = Sender(Requester(self._endpoint, timeout_seconds), namespace)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._endpoint.close()

    async def put_schedule(
        self,
        schedule: str,
        definition: Mapping[str, Any],
        *,
        conflict_token: int | None = None,
        note: str | None = None,
        if_absent: bool = False,
        withdraw: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> int:
        """Creates or edits a schedule, and returns its conflict token.

        `if_absent` leaves an existing one as it is. `withdraw` takes back the starts that no worker has.
        """
        result = await self._sender.change(
            "put_schedule",
            options,
            note=note,
            schedule=schedule,
            definition=definition,
            conflict_token=conflict_token,
            if_absent=if_absent or None,
            withdraw=withdraw or None,
        )
        return int(result["conflict_token"])

    async def put_schedules(
        self,
        definitions: Mapping[str, Mapping[str, Any]],
        *,
        namespace: str | None = None,
        if_absent: bool = False,
        withdraw: bool = False,
    ) -> dict[str, int | DuelineError]:
        """Puts many schedules in few messages. Each stands alone: it maps to its token, or to its error."""
        options = {name: True for name, on in (("if_absent", if_absent), ("withdraw", withdraw)) if on}
        shared, call_id = {"type": "put_schedule", "namespace": namespace, **options}, uuid.uuid4().hex
        # A request id counts within one schedule, so they can all have the same.
        results = await self._sender.send_in_any_order(
            [
                {**shared, "schedule": name, "definition": definition, "request_id": call_id}
                for name, definition in definitions.items()
            ]
        )
        return {
            name: result if isinstance(result, DuelineError) else int(result["conflict_token"])
            for name, result in zip(definitions, results, strict=True)
        }

    async def send_changes(self, commands: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Sends commands, written as on the wire, in few messages. Each gets its result, or its error."""
        return await self._sender.send_all(
            [{"request_id": uuid.uuid4().hex, **command} for command in commands]
        )

    async def pause(
        self,
        schedule: str,
        *,
        note: str | None = None,
        until: TimeLike | None = None,
        **options: Unpack[ChangeOptions],
    ) -> None:
        """Stops a schedule's automatic starts. It logs a warning if that meets someone else's pause."""
        result = await self._sender.change("pause", options, schedule=schedule, note=note, until=until)
        if warning := result.get("warning"):
            log.warning("%s", warning)

    async def resume(
        self,
        schedule: str,
        *,
        note: str | None = None,
        catch_up: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> None:
        """Ends a pause. With `catch_up`, the times that passed during it are due."""
        await self._sender.change("resume", options, schedule=schedule, note=note, catch_up=catch_up)

    async def delete_schedule(
        self, schedule: str, *, note: str | None = None, **options: Unpack[ChangeOptions]
    ) -> None:
        """Removes a schedule. Its ledger is kept, and runs in progress finish."""
        await self._sender.change("delete_schedule", options, schedule=schedule, note=note)

    async def trigger(
        self,
        schedule: str,
        *,
        input: object = None,
        overlap: Overlap | None = None,
        note: str | None = None,
        **options: Unpack[ChangeOptions],
    ) -> str:
        """Starts one run now, and returns its id. It logs a warning if that passes a maintenance window."""
        result = await self._sender.change(
            "trigger", options, note=note, schedule=schedule, input=input, overlap=overlap
        )
        if warning := result.get("warning"):
            log.warning("%s", warning)
        return str(result["run_id"])

    async def backfill(
        self,
        schedule: str,
        from_time: TimeLike,
        to_time: TimeLike,
        *,
        overlap: Overlap | None = None,
        only: BackfillScope = "all",
        note: str | None = None,
        ignore_upstream: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> str:
        """Does as `start_backfill`, but returns only the id, and logs how many times were left out."""
        started = await self.start_backfill(
            schedule,
            from_time,
            to_time,
            overlap=overlap,
            only=only,
            note=note,
            ignore_upstream=ignore_upstream,
            **options,
        )
        if started.left_out:
            log.warning("%s leaves out %d due time(s) of the future", started.backfill_id, started.left_out)
        return started.backfill_id

    async def start_backfill(
        self,
        schedule: str,
        from_time: TimeLike,
        to_time: TimeLike,
        *,
        overlap: Overlap | None = None,
        only: BackfillScope = "all",
        note: str | None = None,
        ignore_upstream: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> BackfillResult:
        """Runs the due times of a span, both ends included, except those that have not come."""
        fields: dict[str, object] = {"from": from_time, "to": to_time}
        if ignore_upstream:  # an older node refuses the key
            fields["ignore_upstream"] = True
        result = await self._sender.change(
            "backfill", options, note=note, schedule=schedule, overlap=overlap, only=only, **fields
        )
        return read_result(result, BackfillResult)

    async def rerun(
        self,
        schedule: str | None = None,
        time: TimeLike | None = None,
        *,
        run_id: str | None = None,
        steps: Sequence[str] | None = None,
        downstream: bool = False,
        dry_run: bool = False,
        note: str | None = None,
        **options: Unpack[ChangeOptions],
    ) -> RerunResult:
        """Runs one due time again. With `downstream`, so do the dependants that used or missed it."""
        fields = {"steps": steps, "downstream": downstream, "dry_run": dry_run, "note": note}
        result = await self._sender.change(
            "rerun", options, schedule=schedule, time=time, run_id=run_id, **fields
        )
        return read_result(result, RerunResult)

    async def skip(
        self,
        schedule: str,
        time: TimeLike | None = None,
        *,
        note: str | None = None,
        dry_run: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> SkipResult:
        """Leaves out one due time, by default the next. It will not run, and nothing waits for it."""
        result = await self._sender.change(
            "skip", options, schedule=schedule, time=time, note=note, dry_run=dry_run
        )
        return read_result(result, SkipResult)

    async def cancel_run(
        self, run_id: str, *, terminate: bool = False, note: str | None = None, request_id: str | None = None
    ) -> None:
        """Stops a run, or a backfill. With `terminate`, a run closes even if its worker does not answer."""
        await self._sender.change(
            "cancel_run", {"request_id": request_id}, run_id=run_id, terminate=terminate, note=note
        )

    async def put_pool(
        self,
        pool: str,
        definition: Mapping[str, Any],
        *,
        note: str | None = None,
        **options: Unpack[ChangeOptions],
    ) -> None:
        """Creates a pool, or changes its limits. Tries that are under way go on."""
        await self._sender.change("put_pool", options, note=note, pool=pool, definition=definition)

    async def delete_pool(
        self, pool: str, *, note: str | None = None, **options: Unpack[ChangeOptions]
    ) -> None:
        """Removes a pool's limits, so that the starts that name it go without waiting."""
        await self._sender.change("delete_pool", options, note=note, pool=pool)

    async def list_pools(self, *, namespace: str | None = None, pool: str | None = None) -> list[PoolRecord]:
        """Returns the pools by name, each with its first holders and waiters."""
        pools, page = list[PoolRecord](), None
        while True:
            command = {"type": "list_pools", "namespace": namespace, "pool": pool, "page": page}
            found = read_result(await self._sender.send(command), Page[PoolRecord])
            pools += found.items
            if (page := found.next_page) is None:
                return pools

    async def put_window(
        self,
        window: str,
        definition: Mapping[str, Any],
        *,
        note: str | None = None,
        **options: Unpack[ChangeOptions],
    ) -> None:
        """Creates or edits a maintenance window. Once it returns, no start that it forbids goes out."""
        await self._sender.change("put_window", options, note=note, window=window, definition=definition)

    async def delete_window(
        self, window: str, *, note: str | None = None, **options: Unpack[ChangeOptions]
    ) -> None:
        """Removes a maintenance window, and ends it now if it is in force."""
        await self._sender.change("delete_window", options, note=note, window=window)

    async def list_windows(
        self,
        *,
        namespace: str | None = None,
        window: str | None = None,
        schedule: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> list[WindowStatus]:
        """Returns the maintenance windows. With `schedule` or `labels`, those that cover such a schedule."""
        filters = {"namespace": namespace, "window": window, "schedule": schedule, "labels": labels}
        windows, page = list[WindowStatus](), None
        while True:
            result = await self._sender.send({"type": "list_windows", "page": page, **filters})
            found = read_result(result, Page[WindowStatus])
            windows += found.items
            if (page := found.next_page) is None:
                return windows

    async def describe(self, schedule: str, *, namespace: str | None = None) -> Description:
        """Reads a schedule's definition and present state."""
        result = await self._sender.send({"type": "describe", "namespace": namespace, "schedule": schedule})
        return read_result(result, Description)

    async def list_schedules(
        self, *, page: str | None = None, **filters: Unpack[Filters]
    ) -> Page[ScheduleSummary]:
        """Returns one page of schedules, by name."""
        return await self._sender.page("list_schedules", Page[ScheduleSummary], filters, page)

    def iter_schedules(self, **filters: Unpack[Filters]) -> AsyncIterator[ScheduleSummary]:
        """Yields every schedule that matches, fetched a page at a time."""
        return self._sender.items("list_schedules", Page[ScheduleSummary], filters)

    async def list_runs(self, *, page: str | None = None, **filters: Unpack[Filters]) -> Page[RunRecord]:
        """Returns one page of the ledger, newest first."""
        return await self._sender.page("list_runs", Page[RunRecord], filters, page)

    def iter_runs(self, **filters: Unpack[Filters]) -> AsyncIterator[RunRecord]:
        """Yields every run that matches, newest first, fetched a page at a time."""
        return self._sender.items("list_runs", Page[RunRecord], filters)

    async def shards(self) -> list[ShardStatus]:
        """Returns each shard's owner and backlog."""
        return (await self.cluster()).items

    async def cluster(self) -> Cluster:
        """Reads the shards, each live node's feature level, and the level that the store requires."""
        return read_result(await self._sender.send({"type": "shards"}), Cluster)

    async def list_violations(
        self, *, page: str | None = None, **filters: Unpack[Filters]
    ) -> Page[Violation]:
        """Returns one page of missed deadlines, newest first. `state` is "standing" or "retracted"."""
        return await self._sender.page("list_violations", Page[Violation], filters, page)

    def iter_violations(self, **filters: Unpack[Filters]) -> AsyncIterator[Violation]:
        """Yields every missed deadline that matches, newest first, fetched a page at a time."""
        return self._sender.items("list_violations", Page[Violation], filters)

    async def sla_report(
        self,
        *,
        by: str = "schedule",
        since: TimeLike | None = None,
        until: TimeLike | None = None,
        namespace: str | None = None,
        schedule: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> ComplianceReport:
        """Totals the deadlines of whole days, by "schedule", "namespace", "day" or "label:NAME".

        A date, or a time without a zone, means a day of each schedule's own calendar.
        """
        filters = {"namespace": namespace, "schedule": schedule, "labels": labels}
        result = await self._sender.send(
            {"type": "sla_report", "by": by, "since": since, "until": until, **filters}
        )
        return read_result(result, ComplianceReport)

    async def why(
        self,
        schedule: str | None = None,
        time: TimeLike | None = None,
        *,
        run_id: str | None = None,
        namespace: str | None = None,
    ) -> Explanation:
        """Says what became of one time, or of one run. With neither, of the latest due time.

        A time without a zone is in the schedule's, and a time of day such as "02:00" is the latest such.
        """
        subject = {"namespace": namespace, "schedule": schedule, "time": time, "run_id": run_id}
        return read_result(await self._sender.send({"type": "why", **subject}), Explanation)

    async def read_log(
        self,
        schedule: str | None = None,
        time: TimeLike | None = None,
        *,
        run_id: str | None = None,
        step: str | None = None,
        try_number: int | None = None,
        last_bytes: int | None = None,
        page: str | None = None,
        namespace: str | None = None,
    ) -> LogPage:
        """Returns one page of what a run wrote. Without a time or an id, of the run that was sent last."""
        subject = {"namespace": namespace, "schedule": schedule, "time": time, "run_id": run_id}
        part = {"step": step, "try_number": try_number, "last_bytes": last_bytes, "page": page}
        return await log_page(self._sender, {**subject, **part})

    def iter_log(
        self,
        schedule: str | None = None,
        time: TimeLike | None = None,
        *,
        run_id: str | None = None,
        step: str | None = None,
        try_number: int | None = None,
        follow: bool = False,
        namespace: str | None = None,
    ) -> AsyncIterator[LogPage]:
        """Yields a log in pages. With `follow` it goes on, through retries, until the run is over."""
        subject = {"namespace": namespace, "schedule": schedule, "time": time, "run_id": run_id}
        return log_pages(self._sender, {**subject, "step": step, "try_number": try_number}, follow)

    async def doctor(
        self,
        *,
        namespace: str | None = None,
        schedule: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: TimeLike | None = None,
        limit: int | None = None,
    ) -> Diagnosis:
        """Finds what is wrong now, and what has been mended from `since` on. The namespace "*" covers all.

        A finding names 20 of its schedules, or `limit`.
        """
        filters = {"namespace": namespace, "schedule": schedule, "labels": labels, "since": since}
        result = await self._sender.send({"type": "doctor", "all_codes": True, "limit": limit, **filters})
        return read_result(result, Diagnosis)

    async def list_history(
        self, *, page: str | None = None, **filters: Unpack[HistoryFilters]
    ) -> Page[HistoryEntry]:
        """Returns one page of changes, newest first. `schedule` may also name a pool or a window."""
        return await self._sender.page("list_history", Page[HistoryEntry], filters, page)

    def iter_history(self, **filters: Unpack[HistoryFilters]) -> AsyncIterator[HistoryEntry]:
        """Yields every change that matches, newest first, fetched a page at a time."""
        return self._sender.items("list_history", Page[HistoryEntry], filters)

    async def create_token(
        self,
        name: str,
        role: Role,
        *,
        namespaces: Sequence[str] | None = None,
        expires: TimeLike | None = None,
        note: str | None = None,
    ) -> str:
        """Returns a new token for HTTP. It is made here, and only its hash is sent."""
        token = new_token()
        await self._sender.change_access(
            "create_token",
            name=name,
            role=role,
            namespaces=namespaces,
            expires=expires,
            note=note,
            sha256=hash_token(token),
        )
        return token

    async def revoke_token(self, name: str, *, note: str | None = None) -> None:
        """Ends a token and its sessions."""
        await self._sender.change_access("revoke_token", name=name, note=note)

    async def grant_user(
        self,
        name: str,
        role: Role,
        *,
        namespaces: Sequence[str] | None = None,
        expires: TimeLike | None = None,
        sso: bool = False,
        note: str | None = None,
    ) -> None:
        """Gives a role to a RabbitMQ user or, with `sso`, to a person whom a trusted proxy names."""
        await self._sender.change_access(
            "grant_user", name=name, role=role, namespaces=namespaces, expires=expires, sso=sso, note=note
        )

    async def revoke_user(
        self, name: str, role: Role | None = None, *, sso: bool = False, note: str | None = None
    ) -> None:
        """Takes one role from a user, or all."""
        await self._sender.change_access("revoke_user", name=name, role=role, sso=sso, note=note)

    async def enforce_roles(self, enforced: bool, *, note: str | None = None) -> None:
        """Sets whether RabbitMQ's users need a role."""
        await self._sender.change_access("enforce_roles", enforced=enforced, note=note)

    async def list_grants(self) -> Grants:
        """Returns the roles of all tokens and users, and whether they are enforced over AMQP."""
        return read_result(await self._sender.send({"type": "list_grants"}), Grants)
