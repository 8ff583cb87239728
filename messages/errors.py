"""The error for input that is refused, and helpers that word its message."""

import difflib
import json
from collections.abc import Iterable
from typing import Literal

ErrorCode = Literal["invalid", "not_found", "conflict", "too_large", "unavailable", "denied"]

_MAX_QUOTED_CHARACTERS = 80


class Refusal(Exception):
    """Input that cannot be accepted. Each problem names its key and its cause."""

    def __init__(self, *problems: str, code: ErrorCode = "invalid") -> None:
        super().__init__("; ".join(problems))
        self.problems = problems
        self.code: ErrorCode = code


def quoted(value: object) -> str:
    """Returns a user's value as an error shows it: short, and without control characters."""
    if isinstance(value, dict | list | tuple):
        return "a table" if isinstance(value, dict) else "a list"
    text = value if isinstance(value, str) else repr(value)
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[:_MAX_QUOTED_CHARACTERS] + "…"
    if not isinstance(value, str):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def unknown(value: object, choices: Iterable[str]) -> str:
    """Says that `value` is not among `choices`, and suggests one that is spelt nearly alike."""
    known = list(choices)
    if meant := probably_meant(value, known):
        return f'{quoted(value)} is unknown; did you mean "{meant}"?'
    return f"{quoted(value)} is unknown; expected one of {', '.join(known)}"


def probably_meant(value: object, choices: Iterable[str]) -> str | None:
    """Returns the choice of which `value` is a misspelling, if there is one."""
    text = value[:_MAX_QUOTED_CHARACTERS].lower() if isinstance(value, str) else ""
    return next(
        (each for each in difflib.get_close_matches(text, choices) if _is_misspelling(text, each)), None
    )


def _is_misspelling(text: str, choice: str) -> bool:
    """Says whether a few slips, or a dropped ending, part the two. A word more or less is another meaning."""
    typed, meant = ("".join(filter(str.isalnum, each.lower())) for each in (text, choice))
    edits = difflib.SequenceMatcher(None, typed, meant).get_opcodes()
    slips = sum(max(end - start, to - since) for kind, start, end, since, to in edits if kind != "equal")
    is_shortened = meant.startswith(typed) and len(typed) >= 0.7 * len(meant)
    if len(typed) <= 4:  # two slips would make it any other short word
        return slips <= 1 or sorted(typed) == sorted(meant) or is_shortened
    return slips <= max(2, len(typed) // 5) or is_shortened


def located(place: str, refusal: Refusal) -> list[str]:
    """Returns the refusal's problems, each beginning with `place` exactly once."""
    prefix = f"{place}: "
    return [prefix + problem.removeprefix(prefix) for problem in refusal.problems]


# These two are classes, since each definition enters many, and `contextmanager` costs several times as much.
class problems_of:
    """Puts the name of a key, a flag or a file before each problem of a Refusal that is raised inside."""

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Refusal):
            raise Refusal(*located(self._place, error), code=error.code) from None


class collecting:
    """Adds the problems of a Refusal that is raised inside to a list, so that the caller can read on."""

    def __init__(self, problems: list[str], place: str = "") -> None:
        self._problems = problems
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Refusal):
            return False
        self._problems += located(self._place, error) if self._place else error.problems
        return True
