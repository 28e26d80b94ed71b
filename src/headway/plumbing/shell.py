"""Runs a command that the user has configured."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping

from headway.model.durations import say_duration
from headway.model.redaction import redact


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
            output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
            lines = redact(output.read(4000).decode(errors="replace")).strip().splitlines()
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"was ended after {say_duration(timeout)}"
    except (OSError, ValueError) as error:
        return f"could not be started: {error}"
    return f"failed with exit status {status}" + (f": {lines[-1][:300]!r}" if lines else "")
