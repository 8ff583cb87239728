import pytest

from dueline.messages.log_text import HarmlessStream, harmless

CASES = [
    ("plain\tcolumns, é 👩‍💻\n", "plain\tcolumns, é 👩‍💻\n"),
    ("\x1b[1;31mred\x1b[0m\x1b[K\r\n", "red\n"),
    ("10%\r20%\r\x1b[0m\nend", "10%\n20%\nend"),
    ("\x1b]0;title\x07\x1b[2J\x9b2J\x00\x08", r"\x1b]0;title\x07\x1b[2J\x9b2J\x00\x08"),
    ("a\u202eb\u2028c\x1b[3", r"a\u202eb\u2028c\x1b[3"),
]


@pytest.mark.parametrize(("written", "shown"), CASES)
def test_output_is_harmless_and_the_same_wherever_it_is_divided(written, shown):
    assert harmless(written) == shown
    for size in range(1, len(written)):
        stream = HarmlessStream()
        pieces = [stream.feed(written[first : first + size]) for first in range(0, len(written), size)]
        assert "".join(pieces) + stream.finish() == shown
