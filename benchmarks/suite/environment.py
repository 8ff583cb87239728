"""The hardware, the versions and the commit that a measurement was made with."""

import functools
import importlib.metadata
import os
import platform
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PACKAGES = (
    "aio-pika",
    "APScheduler",
    "SQLAlchemy",
    "celery",
    "celery-redbeat",
    "temporalio",
    "dbos",
    "prefect",
)


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _fsync_seconds() -> float:
    """It bounds every system that commits each run by itself."""
    times = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(21):
            file.write(bytes(4_096))
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times)


@functools.cache
def _installed_versions() -> dict[str, str]:
    return {package.name: package.version for package in importlib.metadata.distributions()}


def describe_environment() -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    installed = _installed_versions()
    return {
        "commit": output_of("git", "describe", "--always", "--dirty"),
        "time": datetime.now(UTC).strftime("%Y-%m-%d %H:%M"),
        "load average": f"{os.getloadavg()[0]:.1f}",
        "fsync ms": f"{_fsync_seconds() * 1_000:.2f}",
        "processor": processor[1] if processor else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{memory_bytes / 2**30:.0f} GiB",
        "file system": output_of("df", "--output=fstype", tempfile.gettempdir()).split()[-1],
        "kernel": f"{platform.system()} {platform.release()}",
        "Python": platform.python_version(),
        "SQLite": sqlite3.sqlite_version,
        **{package: installed[package] for package in _PACKAGES if package in installed},
    }
