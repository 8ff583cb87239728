"""Cuts a command's output to the end that its result holds."""

TAIL_BYTES = 4 * 1024


def last_lines(text: str, max_bytes: int) -> str:
    """Returns the whole lines at the end that fit. If the last is too long, returns "…" and its end."""
    data = text.encode()
    if len(data) <= max_bytes:
        return text
    lines = b"".join(data[-max_bytes - 1 :].splitlines(keepends=True)[1:])
    if lines.strip():
        return lines.decode()
    return "…" + data[len("…".encode()) - max_bytes :].decode(errors="ignore")
