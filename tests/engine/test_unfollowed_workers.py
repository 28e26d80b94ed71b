"""A worker that reports, but whose jobs the SDK cannot follow."""

from headway.model.figures import UNKNOWN
from tests.engine.story import T0, Story, failure, waiting, worker

REASON = "it does not know the pool shop:Pool"


def scene(t, *others, **reading):
    mute = worker("odd", unfollowed=REASON, holds=["j1"]) | {"queues": {}}
    return {"running": UNKNOWN, "dead": UNKNOWN, "workers_say": [mute, *others], **reading}


def test_the_status_says_so_and_claims_no_outcome():
    status = Story().play(60, scene).last
    assert status.notes == (f"The SDK cannot follow the jobs of odd: {REASON}.",)
    assert "failing unseen" in status.summary
    assert (status.completions_per_min, status.dependency_errors) == (None, None)
    assert (status.running.count, status.consumers) == (None, 1)


def test_its_silence_is_no_standstill_while_the_source_sees_jobs_start():
    story = Story().play(
        400, lambda t: scene(t, worker("idle"), pending=waiting(9, 70), started_at=T0 + t)
    )
    assert story.alarms <= {"late"}


def test_it_is_no_bad_worker_beside_one_that_gets_on():
    assert Story().play(400, lambda t: scene(t, worker(passed=5))).alarms == set()


def test_it_does_not_hide_what_the_others_report():
    def failing(t):
        return scene(t, worker(failed=[failure(f"{t}-{n}") for n in range(5)]))

    assert "failing" in Story().play(200, failing).alarms
