"""Loads time zones. They come from the tzdata package rather than the host, so that all nodes agree."""

import difflib
import re
from functools import cache, lru_cache
from importlib import resources
from zoneinfo import ZoneInfo

from .errors import Refusal, quoted
from .scalars import tidy

_MAX_CHARACTERS = 64
# A hyphen before a digit is a sign: Etc/GMT-5 is not Etc/GMT+5.
_SEPARATORS = re.compile(r"[ _./\\]|-(?![0-9])")
_OFFSET = re.compile(r"(?:utc|gmt)?[+-][0-9:]+")


def load_zone(name: str) -> ZoneInfo:
    """Finds an IANA zone in any letter case and with any separators. Its `key` is the proper name."""
    return _open_zone(_proper_name(name[: _MAX_CHARACTERS * 2]))


@cache
def _open_zone(name: str) -> ZoneInfo:
    with resources.files("tzdata").joinpath("zoneinfo", *name.split("/")).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


@lru_cache(maxsize=1024)
def _proper_name(written: str) -> str:
    squeezed = _squeeze(written)
    if squeezed in _names() and len(written) <= _MAX_CHARACTERS:
        return _names()[squeezed]
    if _OFFSET.fullmatch(squeezed):
        raise Refusal(f'{quoted(written)} is an offset, not a zone; name a place, such as "Europe/Berlin"')
    if nearest := _nearest(squeezed):
        raise Refusal(f'{quoted(written)} is unknown; did you mean "{nearest}"?')
    raise Refusal(f'{quoted(written)} is unknown; expected an IANA zone such as "Europe/Berlin"')


def _nearest(squeezed: str) -> str | None:
    if len(squeezed) >= 4:
        for candidate, name in _names().items():
            if candidate.endswith(squeezed):
                return name
    close = difflib.get_close_matches(squeezed, _names(), n=1, cutoff=0.8)
    return _names()[close[0]] if close else None


@cache
def _names() -> dict[str, str]:
    listed = resources.files("tzdata").joinpath("zones").read_text(encoding="ascii").split()
    return {_squeeze(name): name for name in sorted(listed)} | {"etcutc": "UTC", "z": "UTC"}


def _squeeze(name: str) -> str:
    return _SEPARATORS.sub("", tidy(name)).lower()
