"""Checks a broker's URL. No error quotes it, since a password can be anywhere in a malformed one."""

from yarl import URL

from ...messages.errors import Refusal
from .options import read_options

_DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671}
_MAX_VIRTUAL_HOST_CHARACTERS = 127


def parse_url(text: str) -> URL:
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() not in _DEFAULT_PORTS:
        raise _refusal("must begin with amqp:// or amqps://")
    if "#" in rest or ("@" in rest and any(mark in rest.rpartition("@")[0] for mark in "/?")):
        raise _refusal("must have / ? # and @ percent-encoded in its password, virtual host and settings")
    try:
        url = URL(text.strip())
        host, port = url.host, url.port
    except ValueError:
        raise _refusal("has a malformed host or port") from None
    if not host:
        raise _refusal("has no host")
    if len(url.path[1:]) > _MAX_VIRTUAL_HOST_CHARACTERS:
        raise _refusal(f"has a virtual host of more than {_MAX_VIRTUAL_HOST_CHARACTERS} characters")
    return url.with_port(port or _DEFAULT_PORTS[url.scheme]).with_query(read_options(url))


def address(url: URL) -> str:
    """The part of a URL that is safe to show."""
    return f"{url.host_subcomponent}:{url.port}"


def _refusal(problem: str) -> Refusal:
    return Refusal(f"broker: the URL {problem}; expected amqp://USER:PASSWORD@HOST:PORT/VIRTUAL_HOST")
