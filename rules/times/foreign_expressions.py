"""Recognises another scheduler's way of writing times, so that a refusal can say what to write instead."""

import re
from contextlib import suppress

from ...messages.definition import Dialect
from ...messages.errors import Refusal
from ...messages.zones import load_zone

_RATE = re.compile(r"RATE ?\( ?([0-9]{1,9}) ?([MHD])[A-Z]* ?\)")
_AT = re.compile(r"AT ?\( ?([0-9T:-]+) ?\)")
_JENKINS_HASH = re.compile(r"(?:^|[ ,])H(?:$|[ ,/(])")
_SYSTEMD = re.compile(r"ONCALENDAR|[0-9*]:[0-9*]|\*-\*-|[A-Z0-9]\.\.[A-Z0-9]")
_ZONE = re.compile(
    r"(?i:(Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US|Canada"
    r"|Brazil|Chile|Mexico)/[\w/+-]+)|UTC|GMT"
)
_ZONE_ABBREVIATION = re.compile(
    r"[A-Z]{1,2}[SD]T|[CEW]ET|MSK|HKT|SGT|BRT|(UTC|GMT)[+-][0-9:]+|[+-][0-9]{2}:?[0-9]{2}"
)
_SYSTEMD_WORDS = {
    **{word: f'"@{word.lower()}"' for word in ("HOURLY", "DAILY", "MONTHLY", "YEARLY", "ANNUALLY")},
    "MINUTELY": '"* * * * *"',
    "WEEKLY": '"@weekly", which is on Sunday, or "0 0 * * Mon" as in systemd',
    "QUARTERLY": '"0 0 1 */3 *"',
    "SEMIANNUALLY": '"0 0 1 */6 *"',
}

JENKINS_ADVICE = (
    "H is Jenkins's hash; write a number in its place, such as 17 for H or */15 for H/15, "
    "and spread the starts with jitter"
)


def advice_for(text: str, dialect: Dialect) -> str | None:
    """Returns what to write in place of an expression that is in normal form and could not be read."""
    fields = text.split()
    if rate := _RATE.fullmatch(text):
        return f'is a rate of EventBridge; write every = "{rate[1]}{rate[2].lower()}"'
    if at := _AT.fullmatch(text):
        return f'is a single time of EventBridge; write at = "{at[1]}"'
    if dialect != "eventbridge" and (text.startswith("CRON(") or has_eventbridge_layout(fields)):
        return 'is written as for EventBridge, whose year is last; set dialect = "eventbridge"'
    if _JENKINS_HASH.search(text):
        return JENKINS_ADVICE
    if "FREQ=" in text:
        return (
            'is an iCalendar rule; write its fields as a table: calendar = { day_of_week = "Mon", hour = 9 }'
        )
    if text in _SYSTEMD_WORDS:
        return f"is a word of systemd; write {_SYSTEMD_WORDS[text]}"
    if _SYSTEMD.search(text) and not text.startswith("@") and len(fields) < 5:
        return 'looks like the OnCalendar of a systemd timer; for "Mon..Fri 02:30", write "30 2 * * Mon-Fri"'
    if text == "-":
        return "is how Spring turns a job off; write its times, and paused = true"
    for place, word in (("ends", fields[-1]), ("begins", fields[0])) if len(fields) > 1 else ():
        if zone := zone_named(word):
            return f'{place} with the name of a zone; move that to timezone = "{zone}"'
        if _ZONE_ABBREVIATION.fullmatch(word):
            return f'{place} with a zone; name a place instead, as in timezone = "America/Chicago"'
    # After five fields, any zone's name is one: "Japan", "TZ=Asia/Tokyo" or "America/New York".
    for words in (fields[5:], fields[6:]):
        with suppress(Refusal):
            zone = load_zone(" ".join(words).rpartition("=")[2]).key
            return f'ends with the name of a zone; move that to timezone = "{zone}"'
    return None


def has_eventbridge_layout(fields: list[str]) -> bool:
    """Returns whether a `?` stands where only six fields that end with the year have a day."""
    return len(fields) == 6 and (fields[2] == "?") != (fields[4] == "?")


def zone_named(word: str) -> str | None:
    if _ZONE.fullmatch(name := word.strip("()[]")):
        with suppress(Refusal):
            return load_zone(name).key
    return None
