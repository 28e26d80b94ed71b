"""The CPU of `headway probe` against `celery inspect ping -d`, on one real worker."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fleets.fleets import CeleryFleet
from tests.support.processes import environment


def cpu(command, env):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    scripts = Path(sys.executable).parent
    ping = ["-A", "tests.fleets.celery_app", "inspect", "ping", "-d", "worker1@test"]
    with tempfile.TemporaryDirectory() as folder, CeleryFleet(Path(folder)) as fleet:
        fleet.start_workers(slots=4)
        env = environment(**fleet.environment())
        ours = min(cpu([scripts / "headway", "probe"], env) for _ in range(7))
        theirs = min(cpu([scripts / "celery", *ping], env) for _ in range(7))
    print(f"headway probe        {ours * 1000:4.0f} ms")
    print(f"celery inspect ping  {theirs * 1000:4.0f} ms")
    print(f"ratio 1/{theirs / ours:.1f}")


if __name__ == "__main__":
    main()
