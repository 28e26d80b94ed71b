"""What watching adds to Celery beat with 1,000 entries, and what it costs the server.

    python -m benchmarks.beat_cost [default] [django] [redbeat]

Each entry is sent once a minute. The figure is the CPU time of the SDK's hooks and threads over one
minute, after a warm-up. Beat's own work varies too much for a comparison of two beats to show it.
"""

import functools
import mmap
import struct
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

ENTRIES = 1000
WARM_UP_S, MEASURED_S = 25, 60
SCHEDULERS = {
    "default": "celery.beat:PersistentScheduler",
    "django": "django_celery_beat.schedulers:DatabaseScheduler",
    "redbeat": "redbeat:RedBeatScheduler",
}


def beat(kind, broker):
    from datetime import timedelta

    from celery import Celery
    from celery.schedules import crontab

    import headway

    app = Celery("bench", broker=broker)
    app.conf.update(result_expires=None, redbeat_redis_url=broker)
    # Half are due together on the minute, and half are spread over it.
    entries = {f"c{n}": {"task": "work", "schedule": crontab()} for n in range(ENTRIES // 2)}
    for n in range(ENTRIES // 2):
        last = app.now() - timedelta(seconds=60 * n / (ENTRIES // 2))
        entries[f"i{n}"] = {"task": "work", "schedule": 60, "last_run_at": last}
    if kind == "django":
        _fill_django(entries)
    else:
        app.conf.beat_schedule = entries
    _time_hooks()
    headway.instrument(app)
    app.start(["beat", "-S", SCHEDULERS[kind]])


def _time_hooks():
    """Every hook is `harmless`. Their total is kept in the file "hooks"."""
    from headway.sdk import guard

    harmless, total = guard.harmless, [0.0]
    Path("hooks").write_bytes(bytes(8))
    with Path("hooks").open("r+b") as file:
        shared = mmap.mmap(file.fileno(), 8)

    def timed(function):
        guarded = harmless(function)

        @functools.wraps(function)
        def hook(*args, **kwargs):
            began = time.thread_time()
            try:
                return guarded(*args, **kwargs)
            finally:
                total[0] += time.thread_time() - began
                struct.pack_into("d", shared, 0, total[0])

        return hook

    guard.harmless = timed


def _fill_django(entries):
    import django
    from django.conf import settings

    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "django.db"}
    settings.configure(
        INSTALLED_APPS=["django_celery_beat"],
        DATABASES={"default": database},
        USE_TZ=True,
        TIME_ZONE="UTC",
    )
    django.setup()
    from django.core.management import call_command
    from django_celery_beat import models

    call_command("migrate", verbosity=0)
    interval = models.IntervalSchedule.objects.create(every=60, period="seconds")
    crontab = models.CrontabSchedule.objects.create()
    models.PeriodicTask.objects.bulk_create(
        models.PeriodicTask(name=name, task="work", interval=interval, last_run_at=last)
        if (last := entry.get("last_run_at"))
        else models.PeriodicTask(name=name, task="work", crontab=crontab)
        for name, entry in entries.items()
    )


def cpu_s(pid):
    """Of each of its threads, the main one first."""
    threads = sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda each: each.name != str(pid))
    return [int((each / "schedstat").read_text().split()[0]) / 1e9 for each in threads]


def measure(kind):
    from tests.support.monitor import Monitor
    from tests.support.processes import Process
    from tests.support.servers import Redis

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        monitor = Monitor(folder).start()
        stack.callback(monitor.kill)
        broker = stack.enter_context(Redis()).url
        command = [sys.executable, "-m", __spec__.name, "--beat", kind, broker]
        env = {"HEADWAY_URL": monitor.url, "HEADWAY_STATE_DIR": folder}
        process = Process(command, folder / "beat.log", env, cwd=folder)
        stack.callback(process.kill)

        def spent():
            main, *threads = cpu_s(process.pid)
            [hooks] = struct.unpack("d", (folder / "hooks").read_bytes())
            return main - hooks, hooks + sum(threads), sum(cpu_s(monitor.process.pid))

        time.sleep(WARM_UP_S)
        before = spent()
        time.sleep(MEASURED_S)
        own, sdk, server = (
            100 * (a - b) / MEASURED_S for a, b in zip(spent(), before, strict=True)
        )
        [scheduler] = monitor.status()["schedulers"]
        assert (scheduler["entries"], scheduler["status"]) == (ENTRIES, "ok"), scheduler
    print(
        f"{kind}: % of a core: beat {own:.1f}, the SDK {sdk:.2f}, the server {server:.1f}",
        flush=True,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--beat"]:
        beat(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or SCHEDULERS:
            measure(name)
