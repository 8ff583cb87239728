"""Checks the secret that a node's HTTP port asks for."""

import re

from .errors import Refusal

MIN_TOKEN_CHARACTERS = 16

_TOKEN = re.compile(rf"[!-~]{{{MIN_TOKEN_CHARACTERS},512}}")


def check_token(token: str) -> str:
    """Returns the token, or refuses it without repeating it."""
    if not _TOKEN.fullmatch(token):
        raise Refusal(
            f"token: expected {MIN_TOKEN_CHARACTERS} to 512 ASCII characters and no spaces; "
            "`openssl rand -hex 24` makes one"
        )
    return token
