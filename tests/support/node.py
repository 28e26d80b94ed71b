"""npm packages for the tests, installed on first use beside the old Python releases."""

import fcntl
import json
import shutil
import subprocess

from tests.support.newest import NEWEST
from tests.support.processes import ROOT
from tests.support.servers import program


def install(pins):
    """The node_modules folder that holds these releases, each given as `name@1.2.3`."""
    npm = program("npm")
    cache = NEWEST or ROOT / ".venv-old"
    cache.mkdir(exist_ok=True)
    folder = cache / "+".join(["npm", *pins])
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            wanted = dict(pin.rsplit("@", 1) for pin in pins)
            (partial / "package.json").write_text(json.dumps({"dependencies": wanted}))
            options = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
            done = subprocess.run(
                [npm, "install", *options], cwd=partial, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            partial.rename(folder)
    return folder / "node_modules"


def environment_with(pins):
    """Variables under which `node` can `require` those releases. (`import` ignores NODE_PATH.)"""
    return {"NODE_PATH": str(install(pins))}
