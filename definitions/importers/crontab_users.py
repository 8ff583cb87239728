"""Judges, line by line, whether the word after a crontab's times is a user or a program."""

import pwd
import re
import shutil
from functools import cache

from ...messages.errors import Refusal, quoted
from .crontab_lines import Job
from .imported import Imported
from .shell_commands import is_shell_word

_USER = re.compile(r"([A-Za-z_][\w.-]*)\s+(\S.*)")
_SURELY_USERS = ("root", "www-data")
# The crontab may come from another machine, whose accounts cannot be looked up here.
_USUAL_USERS = ("admin", "apache", "deploy", "ec2-user", "nginx", "postgres", "ubuntu")


class UserColumn:
    """Splits the user from each job of one file. `is_system` is None if the lines have to show it."""

    def __init__(self, jobs: list[Job], is_system: bool | None, imported: Imported) -> None:
        self._is_system, self._imported = is_system, imported
        self._is_program = cache(lambda word: is_shell_word(word) or bool(shutil.which(word)))
        self._is_account = cache(_is_account)
        columns = [_USER.fullmatch(job.rest) for job in jobs]
        self._names_users = any(column and column[1] in _SURELY_USERS for column in columns)
        self._all_may_be_users = all(column and self._may_be_user(column) for column in columns)

    def split(self, job: Job) -> tuple[str | None, str]:
        """Returns the job's user, if it has one, and its command. Notes whatever is a guess."""
        column, place = _USER.fullmatch(job.rest), f"line {job.line}"
        if self._is_system is None:
            return self._judged(job, column, place)
        if not self._is_system:
            return None, job.rest
        if column is None:
            raise Refusal(
                f"expected a user and a command, got {quoted(job.rest)}; with no user, add --no-system"
            )
        if is_shell_word(column[1]):
            self._imported.note(place, f"as in cron, {quoted(column[1])} is read as a user, not as a program")
        return column[1], column[2]

    def _judged(self, job: Job, column: re.Match[str] | None, place: str) -> tuple[str | None, str]:
        note = self._imported.note
        if column and self._names_users and self._may_be_user(column):
            if self._all_may_be_users and self._is_account(column[1]):
                note(None, "the sixth column is read as a user; if it is not, add --no-system")
            else:
                note(place, f"{quoted(column[1])} is read as a user; if it is a program, add --no-system")
            return column[1], column[2]
        if self._names_users:
            note(place, "names no user, unlike other lines, so all after its times is read as the command")
        elif column and (self._all_may_be_users or self._looks_like_user(column)):
            note(place, f"{quoted(column[1])} is read as a program; if it is a user, add --system")
        return None, job.rest

    def _may_be_user(self, column: re.Match[str]) -> bool:
        """`mail` and `backup` are accounts and programs too, but no command begins with an option."""
        word = column[1]
        if word in _SURELY_USERS:
            return True
        is_command = not re.match(r"-(?![nqs]+\s+[/.~])|[<>|&;]|\w+://", column[2])
        return is_command and (self._is_account(word) or not self._is_program(word))

    def _looks_like_user(self, column: re.Match[str]) -> bool:
        word, following = column[1], column[2].split(maxsplit=1)[0]
        is_before_command = "/" in following or is_shell_word(following)
        if word in _USUAL_USERS and not following.startswith("-"):
            return True
        is_likely = self._is_account(word) or is_before_command
        return is_likely and self._may_be_user(column) and not self._is_program(word)


def _is_account(name: str) -> bool:
    if name in _SURELY_USERS or name in _USUAL_USERS:
        return True
    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True
