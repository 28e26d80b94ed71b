from headway.calibration.crons import calibrate_cron
from headway.crons.settings import CronSettings
from headway.model.cron_runs import Run
from tests.calibration.week import DAY, HOUR, MIDNIGHT

NIGHTLY = CronSettings(schedule="0 3 * * *", timezone="Europe/Prague")


def run(started_at, took, state="succeeded"):
    return Run("job", str(started_at), state, started_at, started_at + took)


def nights(*runs):
    """Each is (delay, duration). In January, 03:00 in Prague is 02:00 UTC."""
    at = MIDNIGHT + 2 * HOUR
    return [run(at + n * DAY + delay, took) for n, (delay, took) in enumerate(runs)]


def test_limits_follow_the_usual_runs_and_name_what_they_would_have_ended():
    runs = nights((2, 600), (-3, 640), (70, 700), (40, 9000), (1, 580), (5, 610))
    runs += [run(MIDNIGHT + 15 * HOUR, 620), run(MIDNIGHT + 6 * DAY + 2 * HOUR, 5000, "failed")]
    cron = calibrate_cron("job", NIGHTLY, runs, short=False)
    assert (cron.duration.median_s, cron.duration.max_s, cron.start_delay.max_s) == (610, 700, 70)
    assert cron.suggested == {"max_runtime_s": 1500, "grace_s": 150}
    assert cron.notes == [
        "Left out as unusual, at up to 2.5 h: the suggested max_runtime would have ended 1 run."
    ]


def test_too_few_runs():
    runs = nights((2, 5), (3, 6))
    cron = calibrate_cron("job", NIGHTLY, runs, short=False)
    assert (cron.needs_runs, cron.suggested, cron.duration.max_s) == (3, {}, 6)
    short = calibrate_cron("job", NIGHTLY, runs, short=True)
    assert short.suggested == {"max_runtime_s": 60, "grace_s": 60}
    assert calibrate_cron("job", NIGHTLY, [], short=True).suggested == {}


def test_a_loop_that_sleeps_between_runs_is_late_only_by_what_it_oversleeps():
    runs = [run(MIDNIGHT + n * (600 + 100 + 45), 100) for n in range(6)]
    runs.append(run(MIDNIGHT - 30 * DAY, 1, "failed"))
    cron = calibrate_cron("job", CronSettings(every=600), runs, short=False)
    assert (cron.start_delay.max_s, cron.suggested["grace_s"], cron.notes) == (45, 90, [])


def test_pings_with_no_start_and_no_schedule_give_nothing_to_suggest():
    cron = calibrate_cron("job", CronSettings(), nights(*[(0, 0)] * 6), short=False)
    assert (cron.duration, cron.start_delay, cron.suggested) == (None, None, {})
