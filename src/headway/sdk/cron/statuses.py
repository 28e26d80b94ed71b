"""Signals and exit statuses, in words."""

import signal

_HINTS = {"SIGKILL": ", as sent by kill -9 or the out-of-memory killer"}


def say_signal(number: int) -> str:
    """Such as "signal 11 (SIGSEGV)"."""
    try:
        name = signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
    return f"signal {number} ({name}){_HINTS.get(name, '')}"


def say_status(status: int | None) -> str | None:
    """What a shell means by a status above 128; None for any other."""
    if status is None or not 128 < status < 128 + 32:
        return None
    return f"exit status {status}, which stands for {say_signal(status - 128)}"
