"""The short way that `generate` takes for one due time gives what the long way does."""

import itertools

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.rules.runs import generation

ORIGIN = 1_900_000_020


@pytest.mark.parametrize(
    "times",
    [{"every": 20}, {"every": 20, "end": ORIGIN + 40}, {"cron": "0,7,30 * * * * *", "at": [ORIGIN + 8]}],
)
def test_one_due_time_is_generated_as_it_would_be_among_many(times, monkeypatch):
    definitions = [
        read_definition({**times, "jitter": jitter, "catchup_window": 10, **more})
        for jitter in (0, 15)
        for more in ({}, {"catchup": "latest"}, {"protocol": "watch"})
    ]
    cases = list(itertools.product(definitions, (-1, 0, 7, 19, 20), range(-2, 130), (False, True)))

    def batches():
        return [
            generation.generate(
                "default/job", 1, each, ORIGIN + cursor, ORIGIN + halves / 2, ignore_jitter=ignore
            )
            for each, cursor, halves, ignore in cases
        ]

    short, only_one, found = batches(), generation.Times.only_one, []
    monkeypatch.setattr(generation.Times, "only_one", lambda *given: found.append(only_one(*given)))
    assert short == batches()
    assert any(found) and not all(found)
