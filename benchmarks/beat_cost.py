"""What watching adds to Celery beat with 1,000 entries, and what it costs the server.

    python -m benchmarks.beat_cost [default] [django] [redbeat]

Each entry is sent once a minute. The same beat runs with and without the SDK, side by side, and
the figure is the difference in their CPU time over one minute, after a warm-up.
"""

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


def beat(kind, broker, is_watched):
    from datetime import timedelta

    from celery import Celery
    from celery.schedules import crontab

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
    if is_watched:
        import headway

        headway.instrument(app)
    app.start(["beat", "-S", SCHEDULERS[kind]])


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
    """Of all its threads, to the nanosecond."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9


def measure(kind):
    from tests.support.monitor import Monitor
    from tests.support.processes import Process
    from tests.support.servers import Redis

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        monitor = Monitor(folder).start()
        stack.callback(monitor.kill)
        pids = [monitor.process.pid]
        for watched in ("", "watched"):
            (home := folder / f"beat-{watched}").mkdir()
            broker = stack.enter_context(Redis()).url
            command = [sys.executable, "-m", __spec__.name, "--beat", kind, broker, watched]
            env = {"HEADWAY_URL": monitor.url, "HEADWAY_STATE_DIR": home}
            process = Process(command, home / "log", env, cwd=home)
            stack.callback(process.kill)
            pids.append(process.pid)
        time.sleep(WARM_UP_S)
        before = list(map(cpu_s, pids))
        time.sleep(MEASURED_S)
        server, plain, watched = (
            100 * (cpu_s(pid) - was) / MEASURED_S for pid, was in zip(pids, before, strict=True)
        )
        [scheduler] = monitor.status()["schedulers"]
        assert (scheduler["entries"], scheduler["status"]) == (ENTRIES, "ok"), scheduler
    print(
        f"{kind}: beat takes {plain:.2f}% of a core, and {watched:.2f}% when watched "
        f"({watched - plain:+.2f}); the server takes {server:.1f}%",
        flush=True,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--beat"]:
        beat(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or SCHEDULERS:
            measure(name)
