"""Says how a process ended. `code` is as subprocess gives it: negative for a signal."""

import signal


def shell_status(code: int) -> int:
    return code if code >= 0 else 128 - code


def described_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"
