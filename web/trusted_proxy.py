"""Reads the name of a person whom a proxy in front of the node has signed in."""

import re
from collections.abc import Sequence
from ipaddress import IPv6Address, ip_address, ip_network

from starlette.requests import Request

from ..messages.errors import Refusal, quoted
from ..messages.names import check_name

_HEADER_NAME = re.compile(r"[A-Za-z0-9-]{1,100}")


class TrustedProxy:
    def __init__(self, addresses: Sequence[str], header: str | None) -> None:
        """Raises Refusal unless both are given, and sound."""
        if not addresses:
            raise Refusal("--identity-header: needs --trusted-proxy, since any client can send a header")
        if not (header and _HEADER_NAME.fullmatch(header)):
            raise Refusal("--trusted-proxy: needs --identity-header with a name such as X-Forwarded-Email")
        self._header = header
        self._networks = []
        for address in (part.strip() for each in addresses for part in each.split(",") if part.strip()):
            try:
                self._networks.append(ip_network(address))
            except ValueError:
                expected = "an address or a network, such as 10.0.0.7 or 10.0.0.0/24"
                raise Refusal(f"--trusted-proxy: expected {expected}, got {quoted(address)}") from None

    def name_in(self, request: Request) -> str | None:
        """Returns whom the header names, if the connection is the proxy's. Raises Refusal."""
        values = request.headers.getlist(self._header)
        if not (any(values) and request.client and self._is_trusted(request.client.host)):
            return None
        if len(values) > 1:
            raise Refusal(
                f"{self._header}: came twice, so the proxy must replace a client's own", code="denied"
            )
        # Starlette reads a header as Latin-1, and proxies write UTF-8.
        return check_name(values[0].encode("latin-1").decode(errors="surrogateescape"), self._header)

    def _is_trusted(self, host: str) -> bool:
        peer = ip_address(host)
        if isinstance(peer, IPv6Address):
            peer = peer.ipv4_mapped or peer
        return any(peer in network for network in self._networks)
