"""Two real ways to make writes fail: a small file system that is full, and a limit on the size of files."""

import contextlib
import resource
import subprocess

import pytest


class SmallDisk:
    def __init__(self, path):
        self._ballast = path / "ballast"

    @contextlib.contextmanager
    def full(self):
        try:
            with contextlib.suppress(OSError), self._ballast.open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(65_536))
            yield
        finally:
            self._ballast.unlink()


@contextlib.contextmanager
def small_disk(path, mebibytes):
    """Mounts one at `path`, with the same owner, or skips the test where that is not allowed."""
    owner = path.stat()
    options = f"size={mebibytes}m,mode=700,uid={owner.st_uid},gid={owner.st_gid}"
    done = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", options, "tmpfs", path], capture_output=True, text=True
    )
    if done.returncode:
        pytest.skip(f"a tmpfs cannot be mounted here: {done.stderr.strip()}")
    try:
        yield SmallDisk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@contextlib.contextmanager
def no_file_writes(pid):
    """Needs no privilege."""
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
