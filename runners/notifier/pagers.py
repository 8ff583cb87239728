"""Opens and closes incidents at PagerDuty and Opsgenie.

Apprise reads their URLs into `service` and `parsed`. The requests are made here, since its plugins cannot be
given a key for each incident.
"""

import contextlib
import hashlib
import os
import re
import ssl
import time
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from ...rules.paging.pages import Page
from ..outside_http import Address, Undelivered, call, read_address

_SOURCE = "Dueline"
_READABLE_KEY_CHARACTERS = 200
_TOO_MANY_REQUESTS = 429
_NOT_FOUND = 404

_PAGERDUTY_HOSTS = {"us": "https://events.pagerduty.com", "eu": "https://events.eu.pagerduty.com"}
_PAGERDUTY_SEVERITIES = {"failure": "critical", "warning": "warning", "success": "info", "info": "info"}
_PAGERDUTY_SUMMARY_BYTES = 1_024
# Well inside the 512 KB of an event, even if JSON escapes every character.
_PAGERDUTY_DETAILS_BYTES = 60_000
_PAGERDUTY_BUSY_SECONDS = 60.0

_OPSGENIE_HOSTS = {"us": "https://api.opsgenie.com", "eu": "https://api.eu.opsgenie.com"}
_OPSGENIE_MESSAGE_BYTES = 130
_OPSGENIE_DESCRIPTION_BYTES = 15_000
_OPSGENIE_POLL_SECONDS = (0.0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


class PagerDuty:
    """Sends triggers and resolves to the Events API v2."""

    def __init__(self, service: Any, parsed: dict[str, Any], target_name: str) -> None:
        self._service = service
        self._scope = (parsed["qsd"].get("dedup", ""), target_name)
        self.address = _address(service, parsed, _PAGERDUTY_HOSTS, "/v2/enqueue")

    def send(self, page: Page) -> None:
        event = {
            "routing_key": self._service.integration_key,
            "dedup_key": _incident_key(*self._scope, page.incident),
            **({"event_action": "resolve"} if page.action == "close" else self._trigger(page)),
        }
        try:
            call(self.address, event)
        except Undelivered as error:
            if error.status == _TOO_MANY_REQUESTS:
                error.wait_seconds = error.wait_seconds or _PAGERDUTY_BUSY_SECONDS
            raise

    def _trigger(self, page: Page) -> dict[str, Any]:
        service = self._service
        first_line = page.body.partition("\n")[0]
        payload = {
            "summary": _cut(f"{page.title}. {first_line}", _PAGERDUTY_SUMMARY_BYTES),
            "severity": service.severity or _PAGERDUTY_SEVERITIES[page.severity],
            "source": service.source,
            "component": service.component,
            "group": service.group,
            "class": service.class_id,
            "custom_details": {"message": _cut(page.body, _PAGERDUTY_DETAILS_BYTES), **service.details},
        }
        links = {"links": [{"href": service.click}]} if service.click else {}
        return {"event_action": "trigger", "client": _SOURCE, "payload": _without_empty(payload), **links}


class _Accepted(msgspec.Struct, rename="camel"):
    request_id: str


class _Outcome(msgspec.Struct):
    success: bool


class _RequestStatus(msgspec.Struct):
    data: _Outcome


class Opsgenie:
    """Creates and closes alerts through the Alert API."""

    def __init__(self, service: Any, parsed: dict[str, Any], target_name: str) -> None:
        self._service = service
        self._tags = parsed.get("tags")
        # An alias holds for a whole account. Without the name, a second team's alert would join the first's.
        self._scope = (service.alias or "", target_name)
        address = _address(service, parsed, _OPSGENIE_HOSTS, "/v2/alerts")
        headers = {**address.headers, "Authorization": f"GenieKey {service.apikey}"}
        self.address = address._replace(headers=headers)
        self._alerts_on_warnings = service.action != "map" or service.mapping["warning"] == "new"

    def send(self, page: Page) -> None:
        alias = _incident_key(*self._scope, page.incident)
        text = _cut(page.body, _OPSGENIE_DESCRIPTION_BYTES)
        if page.action == "close":
            # It fails if there is no such open alert, and then there is nothing left to do.
            self._request(f"/{alias}/close?identifierType=alias", {"note": text})
        elif page.severity != "warning" or self._alerts_on_warnings:
            alert = {
                "alias": alias,
                "message": _cut(page.title, _OPSGENIE_MESSAGE_BYTES),
                "description": text,
                "priority": f"P{self._service.priority}",
                "responders": self._service.targets,
                "entity": self._service.entity,
                "tags": self._tags,
                "details": {"type": page.severity, **self._service.details},
            }
            if not self._request("", alert):
                # The status that Opsgenie gives to content that it can refuse at once.
                raise Undelivered("it accepted the request, but made no alert; its Logs page says why", 422)

    def _request(self, path: str, fields: dict[str, Any]) -> bool:
        """Posts a request, and waits for Opsgenie to carry it out. Returns False if it says that it failed.

        The answer to the POST means only that the request is queued, and a close must not overtake its alert.
        """
        payload = _without_empty({**fields, "source": _SOURCE, "user": self._service.user})
        answer = call(self._at(path), payload, reads_answer=True)
        # It has the request, so a key that may not read, or an odd answer, is no reason to send it again.
        with contextlib.suppress(Undelivered, msgspec.MsgspecError):
            request_id = msgspec.json.decode(answer, type=_Accepted).request_id
            for seconds in _OPSGENIE_POLL_SECONDS:
                time.sleep(seconds)
                try:
                    answer = call(self._at(f"/requests/{quote(request_id, safe='')}"), reads_answer=True)
                except Undelivered as error:
                    if error.status not in (_NOT_FOUND, _TOO_MANY_REQUESTS):
                        raise
                else:
                    return msgspec.json.decode(answer, type=_RequestStatus).data.success
        return True

    def _at(self, path: str) -> Address:
        return self.address._replace(url=self.address.url + path)


PAGERS: dict[str, type[PagerDuty | Opsgenie]] = {"pagerduty": PagerDuty, "opsgenie": Opsgenie}


def _address(service: Any, parsed: dict[str, Any], hosts: dict[str, str], path: str) -> Address:
    """Returns the API's address, and trusts the certificates that Apprise would, besides the system's."""
    host = parsed["qsd"].get("endpoint") or hosts[service.region_name]
    address = read_address(host.rstrip("/").removesuffix(path) + path)
    if address.url.startswith("http:"):
        return address
    tls = httpx.create_ssl_context(verify=bool(service.verify_certificate))
    if tls.verify_mode != ssl.CERT_NONE:
        tls.load_default_certs()
        if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
            tls.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle, None)))
    return address._replace(tls=tls)


def _incident_key(*parts: str) -> str:
    """Returns a key for these parts that both services take, and that needs no escaping in a path."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", " ".join(parts)).strip("-")[:_READABLE_KEY_CHARACTERS]
    return f"dueline-{readable}-{hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]}"


def _cut(text: str, max_bytes: int) -> str:
    """Shortens text by its bytes, so that it fits however the service counts characters."""
    data = text.encode()
    return text if len(data) <= max_bytes else f"{data[: max_bytes - 3].decode(errors='ignore')}…"


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
