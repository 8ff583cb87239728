"""The argument of the commands that take several schedule files."""

from pathlib import Path
from typing import Annotated

import typer

FilesArgument = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Schedule files in TOML or JSON, or folders of them.")
]
