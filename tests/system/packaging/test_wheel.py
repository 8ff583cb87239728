"""The wheel holds the product and nothing else. `scripts/check-packaging` also installs and runs it."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[3]
BUILD = "from setuptools import build_meta; build_meta.build_wheel('dist')"


def test_the_wheel_holds_every_file_of_the_product_and_only_dueline(tmp_path):
    folders = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"tests", "benchmarks"}
    # A copy, since a build leaves files behind and takes in those that an earlier one left.
    for folder in (*folders, "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    files = (path for folder in folders for path in (tmp_path / folder).rglob("*") if path.is_file())
    expected = {f"dueline/{path.relative_to(tmp_path)}" for path in files}

    built = subprocess.run([sys.executable, "-c", BUILD], cwd=tmp_path, capture_output=True, text=True)

    assert built.returncode == 0, built.stderr
    (wheel,) = (tmp_path / "dist").glob("dueline-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == expected
    assert "dueline/web/static/dashboard.css" in packed
