"""Names of holiday calendars. The `holidays` package is imported only once a schedule names one."""

import difflib
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from ...messages.errors import Refusal, quoted
from ...messages.scalars import tidy

if TYPE_CHECKING:
    from holidays import HolidayBase

_MAX_CHARACTERS = 100
_SEPARATORS = re.compile(r"[ _./:-]+")
_MAX_LISTED = 20
_LONGEST_CODE = 4


def read_holiday_code(written: str) -> str:
    """The proper spelling of a country, a market, or a country and its subdivision: "de by" is "DE-BY"."""
    return _proper_code(tidy(written[:_MAX_CHARACTERS]))


def open_calendar(code: str, years: Iterable[int] = ()) -> "HolidayBase":
    """A new one each time, since a calendar changes as it is read and so cannot be shared by threads."""
    import holidays

    entity, _, subdivision = code.partition("-")
    # A language keeps the names of holidays from following the host's locale.
    calendar: HolidayBase = getattr(holidays, entity)(
        subdiv=subdivision or None, years=years, language="en_US", expand=False
    )
    return calendar


@lru_cache(maxsize=1024)
def _proper_code(written: str) -> str:
    entities = _entities()
    first, *rest = _SEPARATORS.split(written, maxsplit=1)
    whole = _squeeze(written)
    # Only a name has several words. "US-NY" and "AR-G" are subdivisions, though "USNY" and "ARG" are codes.
    if whole in entities and (not rest or len(whole) > _LONGEST_CODE):
        return entities[whole]
    if rest and (code := entities.get(_squeeze(first))):
        return _with_subdivision(code, rest[0], written)
    if nearest := _nearest(written, entities) or _nearest(first, entities):
        raise Refusal(f'{quoted(written)} is unknown; did you mean "{nearest}"?')
    raise Refusal(f'{quoted(written)} is unknown; expected a code such as "US", "DE-BY" or "NYSE"')


def _with_subdivision(country: str, part: str, written: str) -> str:
    calendar = open_calendar(country)
    spellings = {**calendar.subdivisions_aliases, **{code: code for code in calendar.subdivisions}}
    known = {_squeeze(spelling): code for spelling, code in spellings.items()}
    if code := known.get(_squeeze(part)):
        return f"{country}-{code}"
    if not known:
        raise Refusal(f'{quoted(written)} is unknown; {country} has no subdivisions, so write "{country}"')
    if nearest := _nearest(part, known):
        raise Refusal(f'{quoted(written)} is unknown; did you mean "{country}-{nearest}"?')
    listed = ", ".join(calendar.subdivisions[:_MAX_LISTED]) + ", …" * (
        len(calendar.subdivisions) > _MAX_LISTED
    )
    raise Refusal(f"{quoted(written)} is unknown; the subdivisions of {country} are {listed}")


def _nearest(written: str, known: Mapping[str, str]) -> str | None:
    close = difflib.get_close_matches(_squeeze(written), known, n=1, cutoff=0.7)
    return known[close[0]] if close else None


@cache
def _entities() -> dict[str, str]:
    """Each code stands for itself, and each name for its first code."""
    from holidays.registry import COUNTRIES, FINANCIAL

    entities = {}
    for name, *codes in (*COUNTRIES.values(), *FINANCIAL.values()):
        entities[_squeeze(name)] = codes[0]
        entities |= {_squeeze(code): code for code in codes}
    return entities


def _squeeze(text: str) -> str:
    return _SEPARATORS.sub("", text).casefold()


# All years are read at once, and some calendars warn of each one for which their data is incomplete.
warnings.filterwarnings("ignore", module=rf"holidays\b|{re.escape(__name__)}")
