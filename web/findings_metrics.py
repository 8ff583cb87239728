"""Serves `doctor`'s findings as metrics, so that Prometheus's alerts say what `doctor` says."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ..messages.diagnoses import Diagnosis
from ..messages.names import ALL_NAMESPACES
from ..sdk import AsyncClient, BrokerError, DuelineError
from .site import Site
from .store_reads import ReadCache

# A finding that is over is shown for this long, so that one that comes and goes between two scrapes is seen.
_SPAN_SECONDS = 120.0


class FindingsCollector(Collector):
    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "dueline_findings",
            "Schedules with a finding of `dueline doctor`, or 1 for a finding that names none",
            labels=("code", "namespace", "severity", "fault", "ongoing"),
        )
        for each in self._diagnosis.findings:
            for namespace, count in (each.namespaces or {"": 1}).items():
                family.add_metric(
                    (each.code, namespace, each.severity, each.fault, str(each.ongoing).lower()), count
                )
        yield family


def findings_route(site: Site, client: AsyncClient) -> Route:
    """Returns /metrics/findings. It needs no token, so the cache bounds what any number of callers cost."""
    diagnoses = ReadCache[Diagnosis]()

    async def examine() -> Diagnosis:
        return await client.doctor(namespace=ALL_NAMESPACES, since=site.reader.clock() - _SPAN_SECONDS)

    async def findings(request: Request) -> Response:
        if reason := site.why_not_ready():
            return PlainTextResponse(f"{reason}\n", status_code=503)
        try:
            diagnosis = await diagnoses.get(None, examine)
        except (DuelineError, BrokerError) as error:
            return PlainTextResponse(f"doctor did not answer: {error}\n", status_code=503)
        encoder, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encoder(FindingsCollector(diagnosis)), headers={"content-type": content_type})

    return Route("/metrics/findings", findings)
