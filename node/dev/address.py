"""Keeps the address of a running `dueline dev` in its state folder, for the other commands to find."""

import fcntl
import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

DEFAULT_STATE = Path(".dueline")

TOKEN_FILE_NAME = "token"
_FILE_NAME = "address.json"


class DevAddress(NamedTuple):
    broker: str | None  # None under the in-process transport
    http: str
    token: str | None = None


@contextmanager
def advertised(address: DevAddress, state: Path) -> Iterator[None]:
    """Keeps the address in a file. Its lock tells it from one that a killed `dev` left behind."""
    path = state / _FILE_NAME
    descriptor, draft = tempfile.mkstemp(dir=state)  # mode 0600, since the URL holds a password
    with open(descriptor, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump(address._asdict(), file)
        file.flush()
        os.replace(draft, path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def stored_token(state: Path) -> str:
    """Returns the state folder's token. It is made once, so a browser stays signed in over a restart."""
    path = state / TOKEN_FILE_NAME
    if not path.exists():
        descriptor, draft = tempfile.mkstemp(dir=state)
        with open(descriptor, "w") as file:
            print(secrets.token_hex(24), file=file)
        os.replace(draft, path)
    return path.read_text().strip()


def state_folder() -> Path:
    return Path(os.environ.get("DUELINE_STATE") or DEFAULT_STATE)


def running_dev() -> DevAddress | None:
    try:
        with (state_folder() / _FILE_NAME).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return DevAddress(**json.load(file))
    except (OSError, ValueError, TypeError):
        pass
    return None
