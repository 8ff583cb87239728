"""Tells which names and values look like secrets, which do not belong in a file that is kept in git."""

import re
from functools import lru_cache

_SECRET_NAME = re.compile(
    r"PASS(WORD|WD|PHRASE)|SECRET|TOKEN(?!IZ)|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE)KEY"
    r"|(?<![A-Z])(PASS|PW|KEY|AUTH|DSN|PAT|JWT|SALT)(?![A-Z])"
    r"|(?<!BY)(?<!COM)PASS$|(?<=.)(?<!OLD)PWD?$|KEY$"
)
# These name the place where a secret is kept.
_REFERENCE_NAME = re.compile(r"(FILE|PATH|DIR|SOCK|COMMAND)$")
_SECRET_VALUE = re.compile(
    r"://[^\s/:@]{0,200}+:[^\s@]{1,500}+@|://hooks\.slack\.com/|/api/webhooks/"
    r"|(?i:(password|secret|token|api_?key)=[^\s$`\"'])|-----BEGIN|\bBearer [\w.-]"
    # The prefixes of well-known services' tokens, and of a JWT.
    r"|\b(gh[opsu]_|github_pat_|glpat-|xox[abp]-|sk-|sk_live_|AKIA|eyJ)[\w-]{16}"
)
_PASSWORD_OPTION = re.compile(
    r"""\b(mysql|mariadb)[^|;&]{0,200}?\s-p["']?+[^\s$`]"""
    r"""|\bcurl\b[^|;&]{0,200}?\s(-u|--user) ?[^\s:]{1,200}+:[^\s$`]"""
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
    return bool(_SECRET_VALUE.search(command) or _PASSWORD_OPTION.search(command)) or any(assigned)
