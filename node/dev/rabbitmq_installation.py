"""Finds a RabbitMQ on this machine that a private node can run from."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...broker.transport import BrokerError

HOME_VARIABLE = "DUELINE_RABBITMQ_HOME"

INSTALL_ADVICE = f"""\
To get RabbitMQ 3.10 or newer, do one of these:
  Debian, Ubuntu  sudo apt-get install rabbitmq-server
  macOS           brew install rabbitmq
  conda           conda install -c conda-forge rabbitmq-server
  in a checkout   scripts/get-rabbitmq (needs no root, starts no service)
If it is installed somewhere unusual, set {HOME_VARIABLE} to that folder."""

# conda-forge's layout, Debian's, then that of Homebrew and the generic archive. Debian's comes before
# plain `sbin`, since its /usr/sbin/rabbitmq-server switches to another user.
_SCRIPT_FOLDERS = ("lib/rabbitmq/sbin", "lib/rabbitmq/bin", "bin", "sbin")
_SYSTEM_HOMES = ("/usr", "/opt/homebrew/opt/rabbitmq", "/usr/local/opt/rabbitmq")


class Installation(NamedTuple):
    # Holds rabbitmq-server and rabbitmqctl.
    scripts: Path
    # Holds erl and epmd.
    erlang: Path


def find_rabbitmq() -> Installation | None:
    """Returns the first installation found. A wrong DUELINE_RABBITMQ_HOME raises BrokerError."""
    if chosen := os.environ.get(HOME_VARIABLE):
        if installation := _installed_at(Path(chosen).expanduser().absolute()):
            return installation
        raise BrokerError(f"{HOME_VARIABLE} is {chosen}, but no RabbitMQ with its Erlang is installed there")
    return next(filter(None, map(_installed_at, _usual_homes())), None)


def _usual_homes() -> Iterator[Path]:
    yield Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "dueline" / "rabbitmq"
    if conda_prefix := os.environ.get("CONDA_PREFIX"):
        yield Path(conda_prefix)
    yield from map(Path, _SYSTEM_HOMES)
    if on_path := shutil.which("rabbitmq-server"):
        yield Path(on_path).absolute().parent.parent


def _installed_at(home: Path) -> Installation | None:
    scripts = [home / name for name in _SCRIPT_FOLDERS if shutil.which(home / name / "rabbitmq-server")]
    # Homebrew keeps the Erlang that RabbitMQ needs beside it, and off the PATH.
    erlangs = [home / "bin", *sorted(home.parent.glob("erlang@*/bin"), reverse=True)]
    erlangs += [home.parent / "erlang" / "bin", *map(Path, os.get_exec_path())]
    erlang = next(
        (path for path in erlangs if shutil.which(path / "erl") and shutil.which(path / "epmd")), None
    )
    return Installation(scripts[0], erlang.absolute()) if scripts and erlang else None
