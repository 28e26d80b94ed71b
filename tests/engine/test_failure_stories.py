"""Jobs that fail, and whose fault it is."""

import pytest
from msgspec.structs import replace

from headway.model.canary import Canary
from headway.model.error_text import service_named_in
from headway.model.figures import UNKNOWN, figure
from headway.model.limits import Limits
from headway.model.readings import Job
from tests.engine.story import (
    CHOSEN,
    T0,
    Story,
    failure,
    moving,
    running_since,
    still,
    waiting,
    worker,
)

API = {"dependency": "mail-api", "error": "TimeoutError"}


def said(*workers, **reading):
    return {"running": UNKNOWN, "dead": UNKNOWN, "workers_say": workers, **reading}


def healthy(t):
    return said(worker(passed=5, calls={"mail-api": (5, 0)}))


def lead(story):
    finding = story.last.findings[0]
    return finding.status, finding.cause, finding.subject


def test_an_outage_that_begins_within_a_poll_and_leaves_every_job_in_back_off():
    def onset(t):
        report = worker(passed=50, failed=[failure(n, at=T0 + t - 1, **API) for n in range(5)])
        report["queues"]["mail"].succeeded_at = T0 + t - 2
        return said(report)

    story = Story().play(20, healthy).play(5, onset)
    story.play(305, lambda t: said(worker(), retrying=waiting(5, t)))
    assert lead(story) == ("critical", "dependency", "mail-api")


def test_a_dependency_that_only_some_jobs_need():
    def scene(t):
        failed = [failure(f"{t}-{n}", **API) for n in range(2)]
        return said(worker(passed=20, failed=failed, calls={"mail-api": (0, 2)}))

    story = Story().play(20, healthy).play(70, scene)
    assert lead(story) == ("warning", "dependency", "mail-api")
    assert story.play(5, healthy).verdict == ("ok", "flowing")


def test_one_task_of_several_broken_by_a_deploy():
    def scene(t):
        failed = [failure(t, task="invoice", error="KeyError", where="tasks.py:9 in invoice")]
        return said(worker(passed=20, failed=failed, tasks={"send": (20, 0), "invoice": (0, 1)}))

    story = Story().play(70, scene)
    assert lead(story) == ("warning", "failing", "KeyError")
    assert "No invoice job" in story.last.summary
    assert "tasks.py:9" in story.last.summary


def test_nine_in_ten_fail_although_one_passes_now_and_then():
    def scene(t):
        failed = [failure(f"{t}-{n}", **API) for n in range(9)]
        return said(worker(passed=1, failed=failed, calls={"mail-api": (1, 9)}))

    assert lead(Story().play(400, scene)) == ("warning", "dependency", "mail-api")


def test_a_service_named_only_by_its_errors_may_be_flaky():
    def scene(t):
        failed = [failure(t, dependency="http mail:80")]
        return said(worker(passed=30, failed=failed, recovered=[str(t - 5)]))

    assert not Story().play(600, scene).alarms


def test_three_poison_jobs_on_a_quiet_queue_are_not_an_outage():
    def scene(t):
        failed = [failure(n, attempt=int(t / 5)) for n in range(3)]
        return said(worker(passed=4 * (t < 30), failed=failed))

    story = Story().play(400, scene)
    assert story.alarms == {"poison"}
    assert {finding.subject for finding in story.last.findings} == {"0", "1", "2"}


def test_a_poison_job_that_fails_inside_a_dependency_that_others_pass():
    def scene(t):
        failed = [failure("bad", attempt=int(t / 5), **API)]
        return said(worker(passed=3, failed=failed, calls={"mail-api": (3, 1)}))

    story = Story().play(25, scene)
    assert not story.alarms, "five attempts are allowed"
    assert lead(story.play(5, scene)) == ("warning", "poison", "bad")
    assert story.play(5, lambda t: said(worker(passed=1, recovered=["bad"]))).last.status == "ok"


def test_a_poison_job_that_was_removed_is_forgotten():
    def scene(t):
        job = Job("9", "retrying", T0, int(t / 5), error="ValueError", failed_at=T0 + t)
        return {"retrying": waiting(1, t), "jobs": (job,), **moving(t, 5, 5)}

    story = Story().play(40, scene)
    assert lead(story) == ("warning", "poison", "9")
    assert story.play(15, lambda t: moving(t, 5, 5)).last.status == "ok"


def test_attempts_spent_in_an_outage_do_not_make_a_job_poison():
    def outage(t):
        failed = [failure(n, attempt=int(t / 5), **API) for n in range(40)]
        return said(worker(failed=failed), retrying=waiting(40, t))

    def one_more_slip(t):
        return said(worker(passed=9, failed=[failure(39, attempt=30, **API)]))

    story = Story().play(100, outage).play(10, healthy).play(5, one_more_slip)
    assert story.alarms == {"dependency"}


def test_a_worker_that_cannot_reach_the_dependency_is_a_bad_worker():
    def scene(t):
        failed = [failure(f"{t}-{n}", **API) for n in range(20)]
        return said(worker("w1", failed=failed), worker("w2", passed=3), worker("w3", passed=3))

    story = Story().play(400, scene)
    assert lead(story) == ("warning", "bad_worker", "w1")
    assert story.alarms == {"bad_worker"}


def test_one_frozen_worker_among_others():
    def scene(t):
        held = (Job("j1", "pending", T0, held_at=T0),)
        return said(worker("w1", holds=["j1"]), worker("w2", passed=5, holds=[]), held=held)

    assert lead(Story().play(70, scene)) == ("warning", "bad_worker", "w1")


def test_swallowed_errors_name_the_dependency_where_results_are_explicit():
    story = Story(replace(CHOSEN, completion="explicit"))
    story.play(70, lambda t: said(worker(passed=5, done=0, calls={"mail-api": (0, 5)})))
    assert lead(story) == ("warning", "dependency", "mail-api")
    assert story.last.completions_per_min == 0


def test_explicit_results_with_no_sdk_are_unknown_not_zero():
    story = Story(replace(CHOSEN, completion="explicit")).play(70, lambda t: moving(t, 5, 5))
    assert (story.last.completions_per_min, story.last.status) == (None, "ok")
    assert "needs the SDK" in story.last.notes[0]


def test_a_lost_job_is_told_and_then_expires():
    story = Story().play(10, lambda t: said(worker("w1", running=[running_since(0)]), worker("w2")))
    story.play(70, lambda t: said(worker("w2", passed=5)))
    assert lead(story) == ("warning", "orphaned", "j1")
    assert "is lost" in story.last.summary
    assert story.play(600, lambda t: said(worker("w2", passed=5))).last.status == "ok"


def test_a_job_whose_child_died_is_lost_although_the_main_process_still_claims_it():
    def scene(t):
        child = worker("c", running=[running_since(0)], parent="w1", serves=None, end="died")
        return said(worker("w1", holds=["j1"] * (t < 20)), *[child] * (t == 10))

    assert lead(Story().play(75, scene)) == ("warning", "orphaned", "j1")


def test_an_orphan_in_a_table_grows_critical_with_age():
    def scene(t):
        workers = [worker("w2", passed=5), *[worker("w1", running=[running_since(0)])] * (t < 15)]
        job = Job("j1", "running", T0, 1)
        return {"running": figure(1, t), "jobs": (job,), "workers_say": workers}

    story = Story().play(610, scene)
    assert lead(story) == ("critical", "orphaned", "j1")
    assert story.alarms == {"orphaned"}


def test_jobs_prefetched_by_a_killed_worker_are_orphans_not_a_backlog():
    def scene(t):
        workers = [worker("w2", passed=5, holds=[]), *[worker("w1", holds=["j1"])] * (t < 15)]
        return said(*workers, held=(Job("j1", "pending", T0, held_at=T0),))

    story = Story().play(310, scene)
    assert lead(story) == ("critical", "orphaned", "j1")
    assert len(story.last.findings) == 1


def test_a_dead_job_is_news_for_a_while_and_old_ones_never_are():
    def scene(t):
        jobs = (Job("old", "dead", T0 - 86400), *[Job("new", "dead", T0 + 50)] * (t >= 50))
        return {"dead": figure(len(jobs), 86400), "jobs": jobs, **moving(t, 5, 5)}

    story = Story(Limits(dead_jobs="any")).play(45, scene)
    assert not story.alarms
    assert lead(story.play(5, scene)) == ("warning", "dead_jobs", "new")
    assert story.play(600, scene).last.status == "ok"


@pytest.mark.parametrize(
    ("error", "cause", "subject"),
    [
        ("KeyError: order {n}", "failing", "KeyError: order 0"),
        ("ConnectionError(host='mail', port=25): job {n}", "dependency", "mail:25"),
    ],
)
def test_one_look_at_a_table_whose_rows_all_fail(error, cause, subject):
    jobs = tuple(Job(str(n), "retrying", T0 - 900, 9, error=error.format(n=n)) for n in range(8))
    story = Story().play(5, lambda t: {"retrying": waiting(8, 900), "jobs": jobs, **still(-1000)})
    assert lead(story) == ("critical", cause, subject)
    assert story.alarms == {cause}


@pytest.mark.parametrize(
    ("error", "service"),
    [
        ("Error 111 connecting to cache.internal:6379. Connection refused.", "cache.internal:6379"),
        ("timed out: 10.0.0.7:5432", "10.0.0.7:5432"),
        ("connection timed out at 12:30", None),
        ("ValueError at tasks.py:120", None),
        ("Connection reset, raised at app/tasks.py:120", None),
    ],
)
def test_service_named_in_an_error(error, service):
    assert service_named_in(error) == service


def canary(stage, due=0, **fields):
    return Canary(stage, due_at=T0 + due, succeeded_at=T0 + due - 60, depth="pickup", **fields)


def test_a_late_canary_alerts_by_itself():
    story = Story().play(300, lambda t: {"canary": canary("waiting")})
    assert lead(story) == ("critical", "canary_failing", "waiting")
    assert story.last.canary.since_success_s == 360


def test_a_failing_check_names_the_dependency_with_no_traffic():
    checked = canary("checking", failed_checks={"mail-api": "TimeoutError"})
    story = Story().play(60, lambda t: {"canary": checked})
    assert lead(story) == ("warning", "dependency", "mail-api")


def test_a_canary_behind_a_draining_burst_raises_nothing():
    def scene(t):
        backlog = waiting(max(0, 4000 - 20 * t), t)
        return {"pending": backlog, "canary": canary("waiting"), **moving(t, 0, 100)}

    assert not Story().play(210, scene).alarms


def test_a_rare_error_that_is_listed_in_a_flood_counts_once():
    listed = [failure(n, error="Refused", final=True) for n in range(49)]
    said = worker(failed=[*listed, failure("odd", error="KeyError", final=True)])
    said["queues"]["mail"].failed = said["queues"]["mail"].dead = 491
    story = Story().play(5, lambda t: {"workers_say": [said], "keeps_only_quarantined": True})
    died = {each.error: each.died for each in story.queue.window[-1].flow.errors}
    assert died == {"Refused": 490, "KeyError": 1}


@pytest.mark.parametrize(("passed_after_s", "cause"), [(-1, "dependency"), (1, None)])
def test_a_pass_from_before_an_outage_does_not_end_it_when_it_is_reported_late(
    passed_after_s, cause
):
    story = Story().play(60, lambda t: said(worker(passed=5), worker("w2", passed=5)))
    story.play(5, lambda t: said(worker(failed=[failure(n, **API) for n in range(6)])))
    late = worker("w2", passed=1)
    late["queues"]["mail"].succeeded_at = T0 + story.t + passed_after_s
    waits = {"retrying": figure(6, 60)}
    story.play(5, lambda t: said(worker(), late, **waits))
    story.play(90, lambda t: said(worker(), worker("w2"), **waits))
    assert next(iter(story.alarms), None) == cause
