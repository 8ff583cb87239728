"""Checks on text for people: it has no raw codes, and its commands have no blanks to fill in."""

import re
from typing import get_args

from dueline.messages.diagnoses import FindingCode, Outcome
from dueline.messages.states import Cause, Reason, State

_CODES = {code for kind in (State, Reason, Cause, Outcome, FindingCode) for code in get_args(kind)}
_UNSPOKEN = {code for code in _CODES if "_" in code} | {"coalesced"}
_BLANKS = {"NAME", "TIME", "RUN_ID", "BACKFILL_ID"}
_QUOTED_CODE = re.compile(r"`[^`\n]*`")


def raw_codes(text):
    """Returns the ledger's codes and the blanks anywhere, and any other snake_case word outside backticks."""
    anywhere = set(re.findall(r"\w+", text)) & (_UNSPOKEN | _BLANKS)
    return sorted(anywhere | set(re.findall(r"[A-Za-z]+(?:_[A-Za-z]+)+", _QUOTED_CODE.sub("", text))))


def commands_in(text):
    return re.findall(r"`(dueline [^`]*)`", text) + re.findall(r"Next: (dueline .*)", text)
