"""Real beats, real workers and a real monitor."""

import signal
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from celery import Celery
from celery.exceptions import TaskRevokedError
from redbeat import RedBeatSchedulerEntry

from tests.schedulers.site import FAST, GRACE, PATIENT
from tests.support.servers import Redis

pytestmark = pytest.mark.slow

QUIET = ("--without-gossip", "--without-mingle", "--without-heartbeat")
BEAT = "scheduler/shop-beat"


@pytest.fixture
def broker():
    with Redis() as server:
        yield server


@pytest.fixture
def shop(site, broker):
    def start(config):
        made = site(f'[sources.shop]\nkind = "celery"\nurl = "{broker.url}"\n{config}')
        made.env |= {"BROKER": broker.url, "ENTRIES": "", "C_FORCE_ROOT": 1}
        return made

    return start


def celery(site, *words, app="beat_app", **env):
    return site.python("-m", "celery", "-A", f"tests.schedulers.{app}", *words, **env)


def moment(text):
    return datetime.fromisoformat(text)


def test_each_step_of_a_run_is_told_apart(shop, broker):
    site = shop(f'{PATIENT}[crons.tick]\ngrace = "{GRACE}s"\n[crons.locked]\nbeat = "0.3s"\n')
    entries = "tick,nightly report,sunset,fails,flaky,dies,unknown,expires"
    celery(site, "worker", "-B", "-c", "2", *QUIET, ENTRIES=entries)

    failed = site.says("fails", "failed")
    assert (failed["status"], failed["cause"]) == ("critical", "failed")
    assert "KeyError at " in failed["summary"] and "secret" not in failed["summary"]
    assert site.says("dies", "its worker died")["cause"] == "killed"
    assert site.says("unknown", "does not know the task")["cause"] == "missed"
    assert site.says("expires", "it expired while it waited")["cause"] == "missed"
    site.has_run("flaky")
    assert [(run["state"], run["attempts"]) for run in site.runs("flaky")] == [("succeeded", 3)]
    report, sunset = site.cron("nightly-report"), site.cron("sunset")
    assert report["schedule"] == "30 3 1 * * (Europe/Prague)"
    assert (
        f"{moment(report['next_at']).astimezone(ZoneInfo('Europe/Prague')):%d %H:%M}" == "01 03:30"
    )
    assert (
        timedelta(minutes=-2) < moment(sunset["next_at"]) - datetime.now(UTC) < timedelta(hours=25)
    )

    # A retry and a skip, in a task that is inside `headway.cron`.
    with Celery(broker=broker.url, backend=broker.url, set_as_current=False) as client:

        def send(task, *args):
            return client.send_task(task, args, queue="default")

        (site.folder / "hold").touch()
        first = send("locked", 3)
        site.until((site.folder / "locked").exists)
        with pytest.raises(TaskRevokedError, match="skipped"):
            send("locked", 1).get(60)
        (site.folder / "hold").unlink()
        first.get(60)
        runs = [(run["state"], run["attempts"]) for run in site.runs("locked")]
        assert runs == [("succeeded", 3), ("skipped", None)]

        # A backlog.
        (site.folder / "backlog").touch()
        for _ in range(12):
            send("block").forget()
        waiting = site.says("tick", "but it has waited")
        assert waiting["summary"].endswith(" in shop/default.")
        assert (waiting["cause"], waiting["stage"]) == ("missed", "waiting")
        site.until(lambda: ("cron/tick", "missed", "open") in site.incidents())
        (site.folder / "backlog").unlink()
        site.until(lambda: ("cron/tick", "missed", "resolved") in site.incidents())

    targets = {target for target, *_ in site.incidents()}
    assert not targets & {"cron/flaky", BEAT}
    site.assert_unharmed()


def test_a_beat_that_is_restarted_frozen_doubled_and_killed(shop):
    site = shop(FAST)
    celery(site, "worker", "-P", "solo", *QUIET)
    site.until(lambda: any(queue["consumers"] for queue in site.monitor.status()["queues"]))

    def beat(number, entries):
        return celery(site, "beat", "-s", f"schedule-{number}", ENTRIES=entries)

    first = beat(1, "tick,hangs,nightly report")
    site.has_run("tick")
    assert site.scheduler()["entries"] == 3

    # A deploy that removes an entry. The new beat is up before the old one has gone.
    second = beat(2, "tick,hangs")
    assert "send the same slots" in site.scheduler_is("scheduler_doubled")["summary"]
    site.until(lambda: site.receiver.events() == [("opened", BEAT)])
    first.stop()
    site.scheduler_is(None)
    site.until(lambda: set(site.crons()) == {"tick", "hangs"})

    (site.folder / "freeze").touch()
    frozen = site.scheduler_is("scheduler_silent")
    assert "is frozen: its process is alive" in frozen["summary"]
    site.until(lambda: site.incidents()[-1] == (BEAT, "scheduler_silent", "open"))
    (site.folder / "freeze").unlink()
    site.until(lambda: site.incidents()[-1] == (BEAT, "scheduler_silent", "resolved"))
    site.says("tick", "succeeded")

    second.stop(signal.SIGKILL)
    site.until(lambda: site.scheduler()["missed_count"] == 2)
    assert site.cron("tick")["told_under"] == BEAT
    site.until(lambda: len(site.incidents()) == 3)
    assert site.incidents() == [
        (BEAT, "scheduler_doubled", "resolved"),
        (BEAT, "scheduler_silent", "resolved"),
        (BEAT, "scheduler_silent", "open"),
    ]
    page = site.monitor.request("/")[2]
    assert str(page).count('<article class="trouble') == 1
    site.assert_unharmed()


def test_a_schedule_that_is_edited_in_djangos_database_and_a_restart(shop):
    site = shop(f'{PATIENT}[crons."brief*"]\ngrace = "{GRACE}s"\n')
    site.env |= {"LOOP_S": 0.5}
    site.python("-m", "tests.schedulers.django_app")
    celery(site, "worker", "-P", "solo", *QUIET)

    def edit(code):
        (site.folder / "edit.tmp").write_text(code)
        (site.folder / "edit.tmp").rename(site.folder / "edit.py")
        site.until(lambda: not (site.folder / "edit.py").exists())

    def beat():
        kind = "django_celery_beat.schedulers:DatabaseScheduler"
        return celery(site, "beat", "--scheduler", kind, app="django_app")

    # Beat itself does not load a row whose hour is far off, unless that hour is 4.
    hour = (datetime.now(ZoneInfo("Asia/Tokyo")).hour + 12) % 24
    edit(
        "add = lambda name, **f: models.PeriodicTask.objects.create(name=name, task='work', **f)\n"
        "every = lambda n: models.IntervalSchedule.objects.create(every=n, period='seconds')\n"
        "add('steady', interval=every(1))\n"
        "crontab = models.CrontabSchedule.objects.create\n"
        f"add('far', crontab=crontab(minute=5, hour={hour}, timezone='Asia/Tokyo'))\n"
        "add('later', interval=every(1), start_time=timezone.now() + timedelta(days=1))\n"
    )
    site.until(lambda: any(queue["consumers"] for queue in site.monitor.status()["queues"]))
    first = beat()
    site.has_run("steady")
    # The worker may tell of that run before beat has listed its entries.
    site.until(lambda: {"far", "later"} <= set(site.crons()))
    assert site.cron("far")["schedule"] == f"5 {hour} * * * (Asia/Tokyo)"
    assert moment(site.cron("later")["next_at"]) > datetime.now(UTC) + timedelta(hours=23)

    edit(
        "rows = [add(f'brief-{each}', interval=every(1)) for each in ('slowed', 'off', 'gone')]\n"
        "at = models.ClockedSchedule.objects.create(clocked_time=timezone.now())\n"
        "add('brief-once', clocked=at, one_off=True)\n"
    )
    for name in ("slowed", "off", "gone", "once"):
        site.has_run(f"brief-{name}")
    edit(
        "[row.refresh_from_db() for row in rows]\n"
        "rows[0].interval, rows[1].enabled = every(7200), False\n"
        "rows[0].save(), rows[1].save(), rows[2].delete()\n"
    )
    site.until(
        lambda: set(site.crons()) == {"steady", "far", "later", "brief-slowed", "brief-once"}
    )
    site.until(lambda: site.cron("brief-slowed")["schedule"] == "Every 2 h")
    edited_at = time.time()

    first.stop()
    stopped_at = datetime.now(UTC)
    beat()
    site.until(lambda: moment(site.runs("steady")[-1]["sent_at"]) > stopped_at)
    site.until(lambda: time.time() > edited_at + GRACE + 2)
    assert site.incidents() == []
    assert [run["state"] for run in site.runs("brief-once")] == ["succeeded"]
    assert site.cron("far")["status"] == site.scheduler()["status"] == "ok"
    site.assert_unharmed()


def test_redbeat_with_a_standby(shop, broker):
    site = shop(PATIENT)
    site.env |= {"LOOP_S": 0.5, "ENTRIES": "tick,nightly report"}
    beats = [celery(site, "beat", "-S", "redbeat.RedBeatScheduler", "-l", "debug") for _ in "ab"]
    site.until(lambda: all("Acquiring lock" in each.output() for each in beats))
    site.until(lambda: set(site.crons()) == {"tick", "nightly-report"})
    with Celery(broker=broker.url, set_as_current=False) as app:
        app.conf.redbeat_redis_url = broker.url
        entry = RedBeatSchedulerEntry("added", "work", 7200, app=app).save()
        site.until(lambda: site.cron("added").get("schedule") == "Every 2 h")
        entry.enabled = False
        entry.save()
        site.until(lambda: not site.cron("added"))

    next(each for each in beats if "Acquired lock" in each.output()).stop()
    stopped_at = datetime.now(UTC)
    site.until(lambda: moment(site.runs("tick")[-1]["sent_at"]) > stopped_at)
    assert site.cron("tick")["summary"].startswith("A run was sent, and has waited")
    assert site.scheduler()["status"] == "ok"
    assert [each for each in site.incidents() if each[0] != "shop/default"] == []
    site.assert_unharmed()
