"""Queues that are slow or stand still. Each row says why its verdict is right."""

import pytest

from headway.model.figures import UNKNOWN, figure
from headway.model.limits import Limit, Limits
from headway.model.readings import Job
from tests.engine.story import (
    CHOSEN,
    DEFAULTS,
    T0,
    Story,
    moving,
    running_since,
    still,
    waiting,
    worker,
)


def stuck_job(t, since=0):
    return {"running": figure(1, t - since), "jobs": (Job("7", "running", T0 + since, 1),)}


def burst(size, per_poll):
    return lambda t: {
        "pending": waiting(max(0, size - per_poll * (t - 5) / 5), t - 5),
        **moving(t, size if t == 5 else 0, per_poll),
    }


STORIES = {
    "an empty queue is healthy": (CHOSEN, 600, lambda t: still(-3600), "ok", "idle"),
    "50,000 jobs that pass in time are no trouble": (
        CHOSEN, 600, lambda t: {"pending": waiting(50_000, 40), **moving(t, 6000, 6000)},
        "ok", "flowing",
    ),
    "five jobs, one since morning, are": (
        CHOSEN, 20, lambda t: {"pending": waiting(5, 30_000 + t), **still(-30_000)},
        "critical", "stalled",
    ),
    "the first job after an idle hour is not a stall": (
        CHOSEN, 55, lambda t: {"pending": waiting(1, t), **still(-3600)}, "ok", "flowing",
    ),
    "the broker knows that nobody listens": (
        CHOSEN, 65, lambda t: {"pending": waiting(1, t), "workers": (), **still()},
        "warning", "no_consumer",
    ),
    "nobody has ever been seen to serve it": (
        CHOSEN, 305, lambda t: {"pending": waiting(9, t)}, "critical", "no_consumer",
    ),
    "no workers and no work is a queue at rest": (
        CHOSEN, 600, lambda t: {"workers": (), **still()}, "ok", "idle",
    ),
    "a live worker never makes a queue healthy": (
        CHOSEN, 305, lambda t: {"pending": waiting(9, t), "workers": ("w",), **still()},
        "critical", "stalled",
    ),
    "a rate limit is no stall": (
        CHOSEN, 65, lambda t: {"pending": waiting(9, t), "throttled": True, **still()},
        "warning", "throttled",
    ),
    "jobs behind a lock do not show that nobody listens": (
        CHOSEN, 65, lambda t: {"pending": waiting(9, t), "throttled": True, "consumers": None},
        "warning", "throttled",
    ),
    "a pause is on purpose, so never critical": (
        CHOSEN, 900, lambda t: {"pending": waiting(9, t), "paused": True}, "warning", "paused",
    ),
    "a job past the run limit, and none finishes": (
        CHOSEN, 605, lambda t: {**stuck_job(t), **still()}, "critical", "hung",
    ),
    "a long job among others that finish is only late": (
        CHOSEN, 130, lambda t: {**stuck_job(t), **moving(t, 5, 5)}, "warning", "late",
    ),
    "a job within the chosen run limit holds the only slot: a restart would hurt": (
        CHOSEN, 90, lambda t: {"pending": waiting(2, t), **stuck_job(t), **still()},
        "warning", "late",
    ),
    "due jobs that nothing promotes, beside a healthy worker": (
        CHOSEN, 65,
        lambda t: {"pending": waiting(2, t), "overdue": waiting(2, t), **moving(t, 5, 5)},
        "warning", "scheduler_stalled",
    ),
    "a burst drains past warn": (CHOSEN, 200, burst(5000, 100), "ok", "draining"),
    "a burst drains past a critical limit that the user set": (
        CHOSEN, 320, burst(9000, 100), "critical", "late",
    ),
    "a burst drains past a critical limit that nobody chose": (
        DEFAULTS, 320, burst(9000, 100), "ok", "draining",
    ),
    "a backlog that neither grows nor shrinks": (
        CHOSEN, 300, lambda t: {"pending": waiting(900, 90), **moving(t, 50, 50)},
        "warning", "late",
    ),
    "a count at the source's cap still drains, by the flow": (
        CHOSEN, 120,
        lambda t: {"pending": figure(10_000, t, count_is="at_least"), **moving(t, 5, 100)},
        "ok", "draining",
    ),
    "a table with only status and enqueue time shows progress by its count": (
        CHOSEN, 200, lambda t: {"pending": waiting(1000 - 2 * t, t), "running": UNKNOWN},
        "ok", "draining",
    ),
    "retries that go on for too long, where that is limited": (
        Limits(retry=Limit(900, 7200)), 20,
        lambda t: {"retrying": waiting(1, 1000), **moving(t, 5, 5)}, "warning", "late",
    ),
}  # fmt: skip


@pytest.mark.parametrize("why", STORIES)
def test_story(why):
    limits, seconds, scene, status, cause = STORIES[why]
    story = Story(limits).play(seconds, scene)
    assert story.verdict == (status, cause), story.last.summary
    if status == "ok":
        assert not story.alarms


def test_overload_is_told_before_the_age_limit_with_the_workers_needed():
    """120 in and 90 out a minute, at 2 s a job."""

    def scene(t):
        served = 7 + int(t / 5) % 2
        workers = ("a", "b", "c")
        return {"pending": waiting(t / 2, t / 4), "workers": workers, **moving(t, 10, served)}

    story = Story().play(200, scene)
    assert story.verdict == ("warning", "overloaded")
    assert story.last.pending.oldest_s < CHOSEN.wait.warn
    evidence = story.play(3400, scene).last.findings[0].evidence
    assert story.verdict == ("critical", "overloaded")
    assert (evidence["pending"], evidence["workers_needed"]) == (1800, 4)
    assert evidence["forecast_wait_s"] == pytest.approx(20 * 60, rel=0.02)
    assert story.last.drain_s is None
    assert story.alarms == {"overloaded"}


def test_time_to_clear_is_the_backlog_over_the_spare_capacity():
    story = Story().play(100, lambda t: {"pending": waiting(900 - t, t), **moving(t, 10, 15)})
    assert (story.last.arrivals_per_min, story.last.completions_per_min) == (120, 180)
    assert story.last.drain_s == 800
    assert "should clear in 13 min" in story.last.summary


def test_a_second_burst_during_a_drain_is_still_a_burst():
    def scene(t):
        backlog = 3000 + 1500 * (t >= 100) - 20 * t
        return {"pending": waiting(backlog, t), **moving(t, 1500 * (t == 100), 100)}

    story = Story().play(5, lambda t: moving(t, 5, 5)).play(210, scene)
    assert not story.alarms


def test_a_drain_that_stops_is_a_stall():
    story = Story().play(100, burst(5000, 100))
    story.play(65, lambda t: {"pending": waiting(3000, t), **still(100)})
    assert story.verdict == ("warning", "stalled")
    assert story.last.drain_s is None


def test_slow_jobs_are_not_called_overload():
    def slowed(t):
        calls = [running_since(t - 1, f"j{n}", dependency="mail-api") for n in range(4)]
        said = [worker(passed=2, run_s=10, running=calls)]
        return {"pending": waiting(2 * (t - 100), t - 100), "workers_say": said, **moving(t, 12, 2)}

    story = Story().play(100, lambda t: {"workers_say": [worker(passed=12)], **moving(t, 12, 12)})
    finding = story.play(200, slowed).last.findings[0]
    assert (finding.cause, finding.subject) == ("dependency", "mail-api")
    assert "overloaded" not in story.alarms


def test_a_hanging_dependency_is_named_as_soon_as_work_waits_too_long():
    def hanging(t):
        calls = [running_since(20, f"j{n}", dependency="mail-api") for n in range(4)]
        said = [worker(running=calls)]
        return {"pending": waiting(9, t - 20), "running": UNKNOWN, "workers_say": said}

    story = Story().play(20, lambda t: {"workers_say": [worker(passed=9)]}).play(60, hanging)
    assert story.alarms == {"dependency"}
    assert "All 4 slots are held in calls to mail-api" in story.last.summary


def test_a_stall_stays_a_stall_through_a_restart_of_the_monitor():
    def scene(t):
        return {"pending": waiting(9, t), "workers_say": [worker()], **still()}

    story = Story().play(400, scene).restart(30).play(5, scene)
    assert story.verdict == ("critical", "stalled")


@pytest.mark.parametrize("away_s", [200, 5000])
def test_a_job_last_heard_of_before_an_outage_of_the_monitor_does_not_age_through_it(away_s):
    def scene(t):
        said = worker(passed=1, running=[running_since(t - 1, f"j{t}")])
        return {"running": UNKNOWN, "workers_say": [said]}

    story = Story().play(100, scene).restart(away_s).play(10, lambda t: {"running": UNKNOWN})
    assert story.last.running == figure(1, 1, oldest_is="at_least")
    assert story.play(10, scene).alarms == set()


def test_the_last_worker_to_find_the_monitor_again_is_not_stuck():
    def scene(t, names=("w1", "w2")):
        busy = {"passed": 2, "slots": 2, "running": [running_since(t, f"{t}{n}") for n in "ab"]}
        said = [worker(name, **busy) for name in names]
        return {"running": UNKNOWN, "pending": waiting(3, 3), "workers_say": said}

    story = Story().play(100, scene).restart(5000)
    assert story.play(5, lambda t: scene(t, ["w1"])).play(10, scene).alarms == set()


def test_a_hung_job_stays_hung_through_a_restart_of_the_monitor():
    def scene(t):
        return {"running": UNKNOWN, "workers_say": [worker(running=[running_since(0)])]}

    story = Story().play(700, scene).restart(30).play(5, lambda t: {"running": UNKNOWN})
    assert (story.verdict, story.last.running.oldest_s) == (("critical", "hung"), 700)
    assert story.play(5, scene).last.running == figure(1, 740)


def test_workers_busy_on_another_queue_are_not_to_be_restarted():
    def scene(t):
        said = worker(serves=["mail", "reports"], running=[running_since(t - 1, queue="reports")])
        return {"pending": waiting(9, t), "workers_say": [said]}

    (finding,) = Story().play(70, scene).last.findings
    assert (finding.cause, finding.evidence["busy_with"]) == ("stalled", "reports")
    assert "estart" not in finding.advice


def test_late_acked_jobs_are_running_not_pending():
    def scene(t):
        held = (Job("j1", "pending", T0, held_at=T0),)
        said = [worker(running=[running_since(0)], holds=["j1"])]
        return {"running": UNKNOWN, "held": held, "workers_say": said}

    story = Story().play(100, scene)
    assert (story.last.pending.count, story.last.running.count) == (0, 1)
    assert not story.alarms


@pytest.mark.parametrize(("end", "verdict"), [("goodbye", "idle"), (None, "no_consumer")])
def test_only_a_worker_that_left_without_a_goodbye_is_missed(end, verdict):
    story = Story().play(10, lambda t: {"workers_say": [worker(end=end if t == 10 else None)]})
    assert story.play(200, lambda t: {}).last.cause == verdict


def test_silence_counts_only_while_the_monitor_could_hear():
    def scene(t):
        return {"running": UNKNOWN, "workers_say": [worker(running=[running_since(0)])]}

    story = Story(DEFAULTS).play(10, scene).restart(200).play(5, lambda t: {"running": UNKNOWN})
    assert not story.play(10, scene).alarms


def test_a_clock_ahead_and_malformed_messages_are_told():
    story = Story().play(5, lambda t: {"pending": waiting(2, -90), "ahead_s": 90, "malformed": 1})
    assert (story.last.pending.oldest_s, story.last.malformed) == (0, 1)
    assert "1 malformed" in story.last.notes[0]
    assert "90 s in the future" in story.last.notes[1]
    assert story.verdict == ("ok", "flowing")


def test_a_window_stays_small_under_limits_of_hours():
    limits = Limits(poll=5, wait=Limit(3600, 21_600))
    story = Story(limits).play(14_000, lambda t: moving(t, 10, 10))
    assert len(story.queue.window) < 100
    assert story.last.watched_s > 13_000
    assert story.last.completions_per_min == 120
