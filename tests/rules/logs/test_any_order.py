"""A log reads the same however its chunks were divided, repeated and ordered."""

import math
import random
from itertools import pairwise

import pytest

from dueline.messages.logs import LogChunk
from dueline.rules.logs.model import Log
from dueline.rules.logs.reading import PageWriter
from dueline.rules.logs.writing import MAX_GAPS, add_chunks


def divided(text, chance):
    edges = sorted({0, len(text), *chance.sample(range(len(text)), min(len(text), 12))})
    return [
        LogChunk(offset=len(text[:first].encode()), text=text[first:last]) for first, last in pairwise(edges)
    ]


def read_back(log, segments, per_page):
    segments, page = sorted(segments), PageWriter(0, False)
    for first in range(0, len(segments), per_page):
        are_last = first + per_page >= len(segments)
        page.add(log, segments[first : first + per_page], are_last=are_last, patient_after=math.inf)
    return "".join(part.text for part in page.parts)


@pytest.mark.parametrize("half_bytes", [20, 75, 1_000])
def test_two_divisions_of_one_text_in_any_order_give_its_head_and_tail(half_bytes):
    for seed in range(300):
        chance = random.Random(seed)
        text = "".join(chance.choices("ab\né€😀", k=chance.randint(1, 150)))
        chunks = divided(text, chance) + divided(text, chance)
        chance.shuffle(chunks)
        log, segments = Log(1, "run", 1, None, half_bytes), []
        while chunks:
            count = chance.randint(1, 4)
            segments += add_chunks(log, chunks[:count], 0)[0]
            del chunks[:count]

        data, expected = text.encode(), text
        if (over := len(data) - 2 * half_bytes) > 0:
            head, tail = (part.decode(errors="ignore") for part in (data[:half_bytes], data[-half_bytes:]))
            marker = f"[... {over} byte{'s' * (over > 1)} cut ...]\n"
            expected = head + "\n" * (not head.endswith("\n")) + marker + tail
        assert read_back(log, segments, chance.randint(1, 5)) == expected, seed
        assert sum(len(segment.data) for segment in segments) <= len(data)


def test_a_sender_that_leaves_gap_after_gap_is_stopped_but_may_still_fill_them():
    log = Log(1, "run", 1, None, 10**6)
    _, dropped = add_chunks(log, [LogChunk(offset=2 * n, text="x") for n in range(MAX_GAPS + 50)], 0)
    assert (dropped, len(log.settled)) == (49, 2 * (MAX_GAPS + 1))
    segments, dropped = add_chunks(log, [LogChunk(offset=1, text="y")], 0)
    assert ([segment.data for segment in segments], dropped) == ([b"y"], 0)
