"""The first release, taken unmodified from git. It runs on this environment's dependencies."""

import contextlib
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

COMMIT = "c615a13"

_ROOT = Path(__file__).parents[2]
_FOLDER = _ROOT / "build" / "releases" / COMMIT


@functools.cache
def environment():
    """Returns the variables under which `dueline` and `tests` are that release's packages."""
    if not _FOLDER.exists():
        _install()
    variables = {"PYTHONPATH": str(_FOLDER), "PYTHONSAFEPATH": "1"}
    # Otherwise every test of two releases would pass by running the same code twice.
    where = [sys.executable, "-c", "import dueline.store as store; print(store.__file__)"]
    assert Path(subprocess.check_output(where, env=variables, text=True).strip()).is_relative_to(_FOLDER)
    return variables


def _install():
    archive = subprocess.run(["git", "-C", _ROOT, "archive", COMMIT], capture_output=True)
    assert archive.returncode == 0, (
        f"These tests need the commit {COMMIT}. In a shallow clone, run `git fetch --unshallow`. "
        f"git said: {archive.stderr.decode()}"
    )
    _FOLDER.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_FOLDER.parent) as scratch:
        package = Path(scratch, "tree", "dueline")
        package.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", package], input=archive.stdout, check=True)
        # A regular package, so that it hides the namespace package of the installed code.
        (package / "__init__.py").touch()
        (package / "tests").rename(package.parent / "tests")
        # Another test process may have got there first.
        with contextlib.suppress(OSError):
            package.parent.rename(_FOLDER)
