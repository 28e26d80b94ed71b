"""Settings for crons that register themselves: from globs, from the job, and from `?create=1`."""

import pytest

from headway.config.load import load_config
from headway.crons import pings
from headway.crons.messages import Finish, OwnSchedule, Start
from headway.crons.settings import CronSettings
from headway.crons.sweep import tidy
from headway.model.settings import UnusableInput
from tests.incidents.bench import on_both_stores
from tests.schedulers.story import HOUR, Story
from tests.support.processes import run_headway

DAY = 24 * HOUR


def crons_in(tmp_path, text):
    (tmp_path / "headway.toml").write_text(text)
    return load_config(tmp_path / "headway.toml").crons


def run(story, **declared):
    run_id, own = f"{story.now:.0f}", OwnSchedule(**declared) if declared else None
    story.ledger.start("job", Start(run_id, declared=own), story.now)
    story.ledger.finish("job", run_id, Finish("succeeded"), story.now)
    story.wait(1)


def test_each_key_comes_from_the_most_specific_table(tmp_path):
    crons = crons_in(
        tmp_path,
        '[crons."db-*"]\ngrace = "1m"\nschedule = "0 3 * * *"\n'
        '[crons."*"]\ngrace = "5m"\ntolerate = 2\nevery = "1d"\n'
        "[crons.db-backup]\ntolerate = 0\n",
    )
    assert list(crons) == ["db-backup"]
    assert crons["db-backup"] == CronSettings(schedule="0 3 * * *")
    assert crons.settings("other") == CronSettings(grace=300, tolerate=2, every=DAY)


def test_a_glob_cannot_have_what_belongs_to_one_cron(tmp_path):
    with pytest.raises(UnusableInput, match=r'crons."\*".command: belongs to one cron'):
        crons_in(tmp_path, '[crons."*"]\ncommand = "true"\n')


def test_a_declared_schedule_can_be_missed_until_the_job_drops_it(store):
    story = Story(store)
    run(story, every="10m")
    story.wait(700)
    assert (story.cron().cause, story.cron().notes) == ("missed", ())
    run(story)
    story.wait(DAY)
    assert (story.cron().status, story.cron().schedule) == ("ok", None)


def test_the_config_wins_over_a_declared_schedule(store):
    story = Story(store, {"j*": CronSettings(every=DAY)})
    run(story, schedule="* * * * *", timezone="Asia/Tokyo")
    story.wait(HOUR)
    assert (story.cron().status, story.cron().schedule) == ("ok", "Every 24 h")


@pytest.mark.parametrize(
    "declared", [{"schedule": "soon"}, {"every": "often"}, {"every": "1h", "timezone": "Mars"}]
)
def test_a_bad_declaration_keeps_the_run_and_says_why(store, declared):
    story = Story(store)
    run(story, **declared)
    assert story.states() == ["succeeded"]
    assert f"is not used: {list(declared)[-1]}: " in story.cron().notes[0]


@on_both_stores
def test_a_declared_cron_is_forgotten_40_days_after_its_first_missed_slot(store):
    story = Story(store)
    run(story, every="90d")
    for days, is_kept in [(80, True), (45, True), (10, False)]:
        story.wait(days * DAY)
        tidy(story.ledger, story.now)
        assert ("job" in story.crons()) == is_kept


def test_a_cron_that_a_ping_creates_is_due_daily_with_an_hours_grace(store):
    story = Story(store)
    pings.expect_daily(story.ledger, "job", story.now)
    pings.take(story.ledger, "job", Finish("succeeded"), None, story.now)
    story.wait(0)
    story.wait(DAY + HOUR - 5)
    assert story.cron().status == "ok"
    story.wait(10)
    assert story.cron().cause == "missed"


@pytest.mark.slow
def test_declaring_and_forgetting_from_the_command_line(serve, spawn, tmp_path):
    monitor = serve(server='ping_key = "a-key-of-some-length"')
    env = {"HEADWAY_URL": monitor.url, "HEADWAY_STATE_DIR": tmp_path}
    zone = ("--timezone", "Asia/Tokyo")
    run_headway("run", "wrapped", "--schedule", "0 3 * * *", *zone, "--", "true", env=env)
    assert monitor.request("/ping/a-key-of-some-length/pinged?create=1")[0] == 201
    report = b'{"name": "beat", "kind": "", "process": "1", "sent_at": 1, "going_at": 1}'
    assert monitor.request("/api/v1/schedulers", report)[0] == 200
    schedules = {cron["name"]: cron["schedule"] for cron in monitor.status()["crons"]}
    assert schedules == {"pinged": "Every 24 h", "wrapped": "At 03:00 every day (Asia/Tokyo)"}
    assert monitor.request("/api/v1/crons/pinged", method="DELETE")[0] == 200
    done = run_headway("cron", "forget", "scheduler/beat", env=env)
    assert done.stdout == "Forgot scheduler/beat.\n"
    status = monitor.status()
    assert ([cron["name"] for cron in status["crons"]], status["schedulers"]) == (["wrapped"], [])
