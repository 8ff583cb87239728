"""Sets of numbers and of phrases, in English."""

from collections.abc import Sequence

MOST_LISTED = 6


def joined(texts: Sequence[str], word: str = "and") -> str:
    return texts[0] if len(texts) == 1 else f"{', '.join(texts[:-1])} {word} {texts[-1]}"


def few(texts: list[str]) -> list[str]:
    left_out = len(texts) - MOST_LISTED
    return [*texts[:MOST_LISTED], f"{left_out:,} more"] if left_out > 1 else texts


def ranges(values: list[int], names: dict[int, str] | None = None) -> list[str]:
    texts: list[str] = []
    for run in stretches(values):
        named = [names[value] if names else str(value) for value in run]
        texts += [f"{named[0]} to {named[-1]}"] if len(run) > 2 else named
    return texts


def stretches(values: list[int]) -> list[list[int]]:
    """Groups the values that follow one another."""
    runs: list[list[int]] = []
    for value in values:
        if runs and runs[-1][-1] == value - 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    return runs


def every(step: int, unit: str) -> str:
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def ordinal(number: int) -> str:
    return f"{number}{'th' if 11 <= number <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
