"""Verdicts that name a deploy, a release, or the task that fills a queue."""

import pytest

from headway.model.figures import UNKNOWN
from headway.model.work import Deploy
from tests.engine.story import (
    DEFAULTS,
    T0,
    Story,
    failure,
    moving,
    running_since,
    waiting,
    worker,
)


def sound(name, release=None):
    return worker(name, passed=10, tasks={"bill": (10, 0)}, release=release)


def broken(name, t, release=None, passed=0):
    failed = [
        failure(f"{name}-{t}-{n}", error="KeyError", task="bill", where="bill.py:41", final=True)
        for n in range(10 - passed)
    ]
    tasks = {"bill": (passed, len(failed))}
    return worker(name, passed=passed, failed=failed, tasks=tasks, release=release)


def calm():
    return Story(DEFAULTS).play(3600, lambda t: {"workers_say": [sound("w1"), sound("w2")]})


def all_fail(t):
    return {"workers_say": [broken("w1", t), broken("w2", t)]}


def test_failures_soon_after_a_deploy_name_it_with_their_task_and_error():
    story = calm()
    story.deploys = [Deploy("v1", T0 + 2000), Deploy("v2", T0 + story.t - 115)]
    finding = story.play(90, all_fail).last.findings[0]
    assert finding.summary.endswith("It began 2 min after the deploy of v2.")
    assert "bill" in finding.summary
    assert "KeyError at bill.py:41" in finding.summary
    assert (finding.advice, finding.basis.release) == (
        "Look at that deploy, or roll it back.",
        None,
    )


def test_an_outage_names_a_task_only_if_no_other_fails():
    assert calm().play(90, all_fail).last.findings[0].basis.task == "bill"
    other = [failure("x", error="KeyError", task="ship")]
    story = calm().play(5, lambda t: {"workers_say": [broken("w1", t), worker("w2", failed=other)]})
    finding = story.play(90, all_fail).last.findings[0]
    assert (finding.basis.task, "jobs of bill" in finding.summary) == (None, False)


@pytest.mark.parametrize(
    ("mark", "is_named"),
    [
        ({"label": "mail-2", "by_workers": True}, True),
        ({"label": "billing-7", "by_workers": True}, False),
        ({"label": "web-3"}, True),
        ({"label": "web-3", "queue": "shop/*"}, True),
        ({"label": "billing-7", "queue": "shop/billing"}, False),
    ],
)
def test_a_deploy_of_other_queues_is_not_blamed(mark, is_named):
    story = calm()
    story.deploys = [Deploy(at=T0 + story.t - 60, **mark)]
    story.play(90, lambda t: {"workers_say": [broken(w, t, "mail-2") for w in ("w1", "w2")]})
    assert ("after the deploy" in story.last.findings[0].summary) == is_named


@pytest.mark.parametrize(("spared", "is_named"), [((), True), (("mail",), False)])
def test_a_queue_without_workers_blames_no_deploy_of_another_service(spared, is_named):
    story = Story(DEFAULTS)
    story.deploys = [Deploy("billing-3", T0, by_workers=True, spared=spared)]
    story.play(400, lambda t: {"pending": waiting(9, t), "consumers": 0})
    assert (story.last.cause, "billing-3" in story.last.summary) == ("no_consumer", is_named)


def test_an_old_deploy_and_the_fix_are_not_blamed():
    story = calm()
    story.deploys = [Deploy("old", T0), Deploy("fix", T0 + story.t + 200)]
    assert "deploy of" not in story.play(300, all_fail).last.summary


def test_one_worker_of_a_new_release_is_no_bad_worker():
    story = calm().play(120, lambda t: {"workers_say": [sound("w1", "v1"), broken("w2", t, "v2")]})
    finding = story.last.findings[0]
    assert (story.alarms, finding.basis.release) == ({"failing"}, "v2")
    assert "Only the workers of release v2 fail" in finding.summary


def test_a_release_that_fails_some_of_its_jobs_is_named():
    def scene(t):
        fleet = [sound("w1", "v1"), broken("w2", t, "v2", passed=7)]
        return {"workers_say": fleet, "keeps_only_quarantined": True}

    story = calm().play(120, scene)
    assert story.last.findings[0].basis.release == "v2"


def test_no_release_is_blamed_when_both_fail_or_for_one_bad_worker_of_it():
    both = calm().play(120, lambda t: {"workers_say": [broken("w1", t, "1"), broken("w2", t, "2")]})
    assert (both.last.cause, both.last.findings[0].basis.release) == ("failing", None)
    fleet = [sound("w1", "v1"), sound("w3", "v2"), sound("w4", "v2")]
    one = calm().play(120, lambda t: {"workers_say": [*fleet, broken("w2", t, "v2")]})
    assert one.last.cause == "bad_worker"


def test_the_task_that_floods_a_queue_is_named():
    def flooded(t):
        tasks = {"newsletter": 92, "reset": 8}
        return {**moving(t, 20, 10), "pending": waiting(2 * t, t / 2), "pending_tasks": tasks}

    story = Story(DEFAULTS).play(400, flooded)
    assert story.last.cause == "overloaded"
    assert "About 92% of the waiting jobs are of newsletter." in story.last.summary


def test_the_task_that_holds_the_workers_is_named():
    def held(t):
        jobs = [running_since(604, f"j{n}", task="report") for n in range(4)]
        backlog = {"pending": waiting(20, t - 604), "pending_tasks": {"reset": 20}}
        return {**backlog, "running": UNKNOWN, "workers_say": [worker(running=jobs)]}

    story = Story(DEFAULTS).play(600, lambda t: {"workers_say": [sound("w1")]}).play(200, held)
    assert "Long jobs of report hold most of the slots." in story.last.summary
