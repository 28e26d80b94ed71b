"""Runs a command that the user has configured."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping

from headway.model.durations import say_duration
from headway.model.redaction import redact

TAIL_BYTES = 32_000
"""Far more than is shown, so that a credential in what is shown is whole when it is masked."""


def run_shell(command: str, details: Mapping[str, str], timeout: float) -> str | None:
    """Returns None if it succeeded, or else what happened, such as "was ended after 3 s".

    Details reach it through the environment, never through its text.
    """
    try:
        # Not a pipe, which whatever the command leaves running would hold open.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command,
                shell=True,
                env={**os.environ, **details},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            if not (status := process.wait(timeout)):
                return None
            output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
            lines = redact(output.read(TAIL_BYTES).decode(errors="replace")).strip().splitlines()
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"was ended after {say_duration(timeout)}"
    except (OSError, ValueError) as error:
        return f"could not be started: {error}"
    return f"failed with exit status {status}" + (f": {lines[-1][-300:]!r}" if lines else "")
