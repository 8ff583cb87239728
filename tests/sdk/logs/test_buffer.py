import random

import pytest

from dueline.sdk.logs import buffer as module
from dueline.sdk.logs.buffer import OutputBuffer


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    for name, value in {"_HEAD_BYTES": 100, "_TAIL_BYTES": 100, "MAX_CHUNK_BYTES": 30}.items():
        monkeypatch.setattr(module, name, value)


def drained(buffer):
    pieces = [buffer.take()]
    while buffer:
        pieces.append(buffer.take())
    return pieces


def test_a_flood_keeps_its_head_and_its_last_whole_lines():
    buffer, lines = OutputBuffer(), [f"line {number:03}\n" for number in range(1000)]
    for line in lines:
        buffer.write(line.encode())

    shown = "".join(f"<{piece.skipped}>" * bool(piece.skipped) + piece.text for piece in drained(buffer))

    assert shown == "".join(lines)[:100] + f"<{9000 - 100 - 99}>" + "".join(lines[-11:])


def test_a_full_chunk_ends_with_a_whole_line():
    buffer = OutputBuffer()
    buffer.write(b"line 000\n" * 4)

    assert [piece.text for piece in drained(buffer)] == ["line 000\n" * 3, "line 000\n"]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_cut_each_piece_is_in_its_place_and_the_end_is_kept(seed):
    chance, buffer, whole, pieces = random.Random(seed), OutputBuffer(), b"", []
    for _ in range(300):
        data = "".join(chance.choices("aé€😀\n", k=chance.choice([1, 1, 5, 5, 20, 90]))).encode()
        whole += data
        if chance.random() < 0.03:
            buffer.skip(len(data))
        else:
            buffer.write(data)
        if chance.random() < 0.1:
            buffer.cut_to(limit := chance.randrange(10, 200))
            assert len(buffer) <= limit
        while chance.random() < 0.5:
            pieces.append(buffer.take())
        assert len(buffer) <= 200
    buffer.write(b"\nend")
    whole += b"\nend"
    pieces += drained(buffer)

    position = 0
    for offset, text, skipped in pieces:
        assert offset == position + skipped
        position = offset + len(text.encode())
        assert whole[offset:position] == text.encode()
        assert position - offset <= 30
    assert position == len(whole)
    assert "".join(piece.text for piece in pieces).endswith("end")
