"""Reads text in which `${NAME}` stands for a variable of the environment, so that a file holds no secret."""

from collections.abc import Mapping
from string import Template

from ..messages.errors import Refusal


class UnsetVariable(Refusal):
    """A value needs a variable that the environment lacks."""


def read_template(value: object) -> str:
    """Returns the text as it is written. No refusal quotes it, since it may be a secret."""
    if not isinstance(value, str):
        raise Refusal("expected text in quotes")
    if not (text := value.strip()):
        raise Refusal("is empty")
    if not Template(text).is_valid():
        raise Refusal("expected ${NAME} for a variable, or $$ for a dollar sign")
    return text


def variables_of(written: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the values of the variables that the text names. Raises UnsetVariable."""
    values = {name: environment.get(name, "").strip() for name in Template(written).get_identifiers()}
    if unset := [name for name, value in values.items() if not value]:
        # What follows a stray $ is part of a password, and no name.
        raise UnsetVariable(
            *(
                f"the variable {name} is not set, or is empty"
                if name.isupper() or f"${{{name}}}" in written
                else "a $ names no variable that is set; write $$ for a dollar sign"
                for name in unset
            )
        )
    return values


def fill_in(written: str, environment: Mapping[str, str]) -> str:
    """Returns the text with each `${NAME}` replaced by that variable. Raises UnsetVariable."""
    return Template(written).substitute(variables_of(written, environment))
