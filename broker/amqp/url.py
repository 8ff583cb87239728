"""Reads a broker's URL and its options, in RabbitMQ's form or aio-pika's, and makes the TLS context.

No error quotes the URL, since a password can be anywhere in a malformed one.
"""

import base64
import contextlib
import logging
import ssl
from collections.abc import Iterator, Mapping

from yarl import URL

from ...messages.errors import Refusal

_DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671}
_MAX_VIRTUAL_HOST_CHARACTERS = 127

log = logging.getLogger("dueline.broker")

_SYNONYMS = {"cacertfile": "cafile", "no_verify_ssl": "verify", "auth_mechanism": "auth"}
_CHOICES = {
    "verify": {"verify_peer": "verify_peer", "verify_none": "verify_none"},
    "no_verify_ssl": {
        **dict.fromkeys(("true", "yes", "on", "1"), "verify_none"),
        **dict.fromkeys(("false", "no", "off", "0"), "verify_peer"),
    },
    "user_id": {"true": "true", "false": "false"},
    "auth": {"plain": "plain", "external": "external"},
}
_TLS = ("cafile", "capath", "cadata", "certfile", "keyfile", "password", "verify", "server_name_indication")
# The library reads these itself.
_PASSED_ON = ("auth", "timeout", "interleave", "happy_eyeballs_delay")
# Dueline chooses these, whatever a URL that is shared with other programs says.
_OVERRIDDEN = ("heartbeat", "name", "connection_timeout", "channel_max", "frame_max")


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
    return url.with_port(port or _DEFAULT_PORTS[url.scheme]).with_query(_read_options(url))


def address(url: URL) -> str:
    """Returns the host and the port, which are safe to show."""
    return f"{url.host_subcomponent}:{url.port}"


def _refusal(problem: str) -> Refusal:
    return Refusal(f"broker: the URL {problem}; expected amqp://USER:PASSWORD@HOST:PORT/VIRTUAL_HOST")


def _read_options(url: URL) -> dict[str, str]:
    """Returns the options that count, each under one name. Raises Refusal, which never quotes a value."""
    options: dict[str, str] = {}
    for written, value in url.query.items():
        name = _SYNONYMS.get(written, written)
        if name in _TLS and url.scheme != "amqps":
            log.warning("broker: the URL's option %s is ignored, since amqp:// has no TLS", written)
        elif name in _TLS or name in _PASSED_ON or name == "user_id":
            value = _checked(written, value)
            # `auth_mechanism` may be repeated, to list mechanisms in order of preference.
            if options.setdefault(name, value) != value and written != "auth_mechanism":
                raise Refusal(f"broker: the URL's option {written} contradicts an earlier one")
        elif name not in _OVERRIDDEN:
            log.warning("broker: the URL's option %r is unknown, and ignored", written[:40])
    return options


def tls_context(options: Mapping[str, str]) -> ssl.SSLContext:
    """Returns a context from the files that the options name. Raises OSError, which names the option."""
    authority = " or ".join(name for name in ("cafile", "capath", "cadata") if name in options)
    with _blaming(authority):
        context = ssl.create_default_context(
            cafile=options.get("cafile"),
            capath=options.get("capath"),
            cadata=base64.b64decode(options.get("cadata", "")) or None,
        )
    if options.get("certfile"):
        with _blaming("certfile, keyfile or password"):
            # With no password at all, OpenSSL would ask for one on the terminal.
            password = options.get("password", "")
            context.load_cert_chain(options["certfile"], options.get("keyfile"), password)
    if options.get("verify") == "verify_none":
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _checked(written: str, value: str) -> str:
    if choices := _CHOICES.get(written) or _CHOICES.get(_SYNONYMS.get(written, "")):
        if value.lower() not in choices:
            raise Refusal(f"broker: the URL's option {written} must be one of {', '.join(choices)}")
        return choices[value.lower()]
    if written == "cadata":
        # A query reads an unescaped + as a space.
        value = value.replace(" ", "+")
        try:
            base64.b64decode(value)
        except ValueError:
            raise Refusal("broker: the URL's option cadata must be a DER certificate in base64") from None
    return value


@contextlib.contextmanager
def _blaming(options: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise OSError(f"the URL's {options} cannot be used: {error}") from None
