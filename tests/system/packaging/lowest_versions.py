"""Prints constraints for pip that hold each direct dependency of a pyproject.toml at its lower bound."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path(sys.argv[1]).read_text())["project"]
extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
for requirement in project["dependencies"] + extras:
    if requirement.startswith("dueline["):
        continue
    bound = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
    if bound is None:
        sys.exit(f"pyproject.toml: expected a lower bound, as in NAME>=VERSION, got {requirement}")
    print(f"{bound[1]}=={bound[2]}")
