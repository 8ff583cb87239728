"""Reads the options in a broker's URL, in RabbitMQ's spelling or aio-pika's, and makes the TLS context."""

import base64
import contextlib
import logging
import ssl
from collections.abc import Iterator, Mapping

from yarl import URL

from ...messages.errors import Refusal

log = logging.getLogger("dueline.broker")

_SYNONYMS = {"cacertfile": "cafile", "no_verify_ssl": "verify", "auth_mechanism": "auth"}
_CHOICES = {
    "verify": {"verify_peer": "verify_peer", "verify_none": "verify_none"},
    "no_verify_ssl": {
        **dict.fromkeys(("true", "yes", "on", "1"), "verify_none"),
        **dict.fromkeys(("false", "no", "off", "0"), "verify_peer"),
    },
    "auth": {"plain": "plain", "external": "external"},
}
_TLS = ("cafile", "capath", "cadata", "certfile", "keyfile", "password", "verify", "server_name_indication")
# The library reads these itself.
_PASSED_ON = ("auth", "timeout", "interleave", "happy_eyeballs_delay")
# Dueline chooses these, whatever a URL that is shared with other programs says.
_OVERRIDDEN = ("heartbeat", "name", "connection_timeout", "channel_max", "frame_max")


def read_options(url: URL) -> dict[str, str]:
    """Returns the options that count, each under one name. Raises Refusal, which never quotes a value."""
    options: dict[str, str] = {}
    for written, value in url.query.items():
        name = _SYNONYMS.get(written, written)
        if name in _TLS and url.scheme != "amqps":
            log.warning("broker: the URL's option %s is ignored, since amqp:// has no TLS", written)
        elif name in _TLS or name in _PASSED_ON:
            value = _checked(written, value)
            # `auth_mechanism` may be repeated, to list mechanisms in order of preference.
            if options.setdefault(name, value) != value and written != "auth_mechanism":
                raise Refusal(f"broker: the URL's option {written} contradicts an earlier one")
        elif name not in _OVERRIDDEN:
            log.warning("broker: the URL's option %r is unknown, and ignored", written[:40])
    return options


def tls_context(options: Mapping[str, str]) -> ssl.SSLContext:
    """Reads the files that the options name. Raises OSError, which names the option."""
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
