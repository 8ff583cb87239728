"""Makes, checks and hashes the secrets that a node's HTTP port asks for."""

import hashlib
import re
import secrets

from .errors import Refusal

MIN_TOKEN_CHARACTERS = 16
TOKEN_PREFIX = "dlt_"
# The WWW-Authenticate of a 403 whose caller is known and lacks a role, as RFC 6750 has it.
LACKS_ROLE = 'Bearer error="insufficient_scope"'

_TOKEN = re.compile(rf"[!-~]{{{MIN_TOKEN_CHARACTERS},512}}")


def new_token() -> str:
    """Returns 192 random bits, behind a prefix by which a scanner for leaked secrets can know them."""
    return TOKEN_PREFIX + secrets.token_hex(24)


def hash_token(token: str) -> str:
    """Returns what the store keeps of a token. A slow hash would add nothing, since none can be guessed."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def check_token(token: str) -> str:
    """Returns the token, or refuses it without repeating it."""
    if not _TOKEN.fullmatch(token):
        raise Refusal(
            f"token: expected {MIN_TOKEN_CHARACTERS} to 512 ASCII characters and no spaces; "
            "`openssl rand -hex 24` makes one"
        )
    return token
