"""Tells which names and values look like secrets, which do not belong in a file that is kept in git."""

import re
from functools import lru_cache

_SECRET_NAME = re.compile(
    r"PASS(WORD|WD|PHRASE)|SECRET|TOKEN|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE)KEY|SSHPASS"
    r"|(?<![A-Z])(PASS|PW|KEY|AUTH|DSN)(?![A-Z])|_PWD$"
)
# These name the place where a secret is kept.
_REFERENCE_NAME = re.compile(r"(FILE|PATH|DIR|SOCK|COMMAND)$")
_SECRET_VALUE = re.compile(
    r"://[^\s/:@]{0,200}+:[^\s@]{1,500}+@|://hooks\.slack\.com/|/api/webhooks/"
    r"|(?i:(password|secret|token|api_?key)=[^\s$`\"'])|-----BEGIN"
)
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]++)=["']?+([^\s$`"']\S*+)""")


@lru_cache(maxsize=4096)
def is_secret(name: str, value: str) -> bool:
    upper = name.upper()
    is_named_so = _SECRET_NAME.search(upper) and not _REFERENCE_NAME.search(upper)
    is_path = upper.endswith(("KEY", "CREDENTIALS")) and re.fullmatch(r"~?/[\w./-]*\.[\w./-]*", value)
    return bool(value and ((is_named_so and not is_path) or _SECRET_VALUE.search(value)))


def holds_secret(command: str) -> bool:
    """Returns whether a command spells a secret out, as in `PGPASSWORD=x pg_dump`."""
    assigned = (is_secret(name, value) for name, value in _ASSIGNMENT.findall(command))
    return bool(_SECRET_VALUE.search(command)) or any(assigned)
