"""Manages the folder of a private RabbitMQ: its ports, its configuration and its log."""

import json
import os
import random
import re
import shutil
import socket
from pathlib import Path
from typing import NamedTuple

from .rabbitmq_installation import Installation

LOOPBACK = "127.0.0.1"
# Each node has its own epmd, so one name serves all. The data is kept under it, so it must never change.
NODE_NAME = "dueline@localhost"

# Below the range from which outgoing connections take their ports.
_PORT_RANGE = (20_000, 32_000)
_ON_LOOPBACK = "-kernel inet_dist_use_interface {127,0,0,1}"
_NO_BUSY_WAIT = "+sbwt none +sbwtdcpu none +sbwtdio none"
_CAUSE_LINES = 12


class Ports(NamedTuple):
    amqp: int
    management: int
    distribution: int
    epmd: int


class RabbitMQConfig:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.log = directory / "rabbitmq.log"
        self._data = directory / "data"
        self._config = directory / "rabbitmq.conf"
        self._plugins = directory / "enabled_plugins"
        # Written once a node has come up here.
        self._ports = directory / "ports.json"

    def choose_ports(self) -> Ports:
        """Returns free ports, which are those of the last start where possible."""
        try:
            previous = [int(port) for port in Ports(**json.loads(self._ports.read_text()))]
        except (OSError, ValueError, TypeError):
            previous = [_random_port() for _ in Ports._fields]
        chosen: list[int] = []
        for port in previous:
            while port in chosen or not _is_free(port):
                port = _random_port()
            chosen.append(port)
        return Ports(*chosen)

    def record_start(self, ports: Ports) -> None:
        self._ports.write_text(json.dumps(ports._asdict()))

    def prepare(self, ports: Ports, management: bool) -> None:
        """Writes the configuration for a start."""
        if not self._ports.exists():
            # An interrupted first boot leaves no messages, and possibly half a schema.
            shutil.rmtree(self._data, ignore_errors=True)
        settings = [
            f"listeners.tcp.1 = {LOOPBACK}:{ports.amqp}",
            f"distribution.listener.interface = {LOOPBACK}",
            "log.console = true",
            "log.console.use_colors = off",
            "log.file = false",
            "log.connection.level = warning",
            # The default, 512 MB, is held in memory too.
            "raft.wal_max_size_bytes = 64000000",
        ]
        if management:
            settings += [f"management.tcp.ip = {LOOPBACK}", f"management.tcp.port = {ports.management}"]
        self._config.write_text("\n".join(settings) + "\n")
        self._plugins.write_text("[rabbitmq_management].\n" if management else "[].\n")

    def environment(self, installation: Installation, ports: Ports) -> dict[str, str]:
        """Returns the node's variables, without any that are meant for another RabbitMQ here."""
        foreign = ("RABBITMQ_", "ERL_", "NOTIFY_SOCKET", "XDG_CONFIG_HOME")
        return {name: value for name, value in os.environ.items() if not name.startswith(foreign)} | {
            "PATH": os.pathsep.join([str(installation.erlang), *os.get_exec_path()]),
            "HOME": str(self.directory),
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(ports.epmd),
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_NODENAME": NODE_NAME,
            "RABBITMQ_DIST_PORT": str(ports.distribution),
            "RABBITMQ_CONFIG_FILE": str(self._config),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.directory / "advanced.config"),
            "RABBITMQ_CONF_ENV_FILE": str(self.directory / "rabbitmq-env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self._plugins),
            "RABBITMQ_MNESIA_BASE": str(self._data),
            "RABBITMQ_LOG_BASE": str(self.directory),
            "RABBITMQ_PID_FILE": str(self.directory / "rabbitmq.pid"),
            # On a shared machine, schedulers should neither spin nor be pinned to cores.
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"{_NO_BUSY_WAIT} {_ON_LOOPBACK}",
            "RABBITMQ_CTL_ERL_ARGS": f"{_NO_BUSY_WAIT} {_ON_LOOPBACK}",
        }

    def log_says(self, *phrases: str) -> bool:
        text = self.log.read_text(errors="replace")
        return any(phrase in text for phrase in phrases)

    def cause_of_failure(self) -> str:
        """Returns the log's first errors, or else its end."""
        text = re.sub(r"\x1b\[[0-9;]*m", "", self.log.read_text(errors="replace"))
        errors = re.findall(r"\[(?:error|critical)\] <[0-9.]+> *(.*\w.*)", text)
        lines = errors[:_CAUSE_LINES] or [line for line in text.splitlines() if line.strip()][-_CAUSE_LINES:]
        return "\n".join(f"  {line[:300]}" for line in lines)


def _random_port() -> int:
    return random.SystemRandom().randrange(*_PORT_RANGE)


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError):
        return False
    return True
