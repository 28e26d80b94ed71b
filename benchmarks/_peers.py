"""Other monitors, each in an environment of its own."""

import subprocess
import sys

from tests.support.processes import ROOT, Process, listening
from tests.support.waiting import until


def installed(*pins):
    """The folder of programs in an environment that has these packages."""
    folder = ROOT / f".venv-{pins[0].partition('=')[0]}"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *pins], check=True)
        (folder / "ready").touch()
    return folder / "bin"


def started(stack, folder, name, command, port=None, env=None):
    process = Process(command, folder / f"{name}.log", env, cwd=folder)
    stack.callback(process.kill)
    until(lambda: listening(port) if port else " ready." in process.output(), 60, process.output)
    return process
