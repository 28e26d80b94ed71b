"""Jobs that are dropped or done twice, and a broker that refuses them."""

from typing import get_args

import pytest

from headway.model.losses import BrokerTrouble, Drop, DropReason, Hazard
from headway.model.readings import Job
from headway.model.reports import Dropped, Overheld
from tests.engine.story import DEFAULTS, T0, Story, moving, still, waiting, worker


def busy(t):
    return {"workers_say": [worker(passed=10)]}


def dropping(reason, count=1, *, every=5, passed=10, task="bill"):
    def scene(t):
        dropped = [] if t % every else [Dropped(reason, count, task, f"j{t:.0f}")]
        return {"workers_say": [worker(passed=passed, dropped=dropped)]}

    return scene


def test_a_task_that_no_worker_knows_is_sent_at_once_and_turns_critical():
    story = Story(DEFAULTS).play(10, dropping("unknown_task", 3, passed=0))
    assert story.sent == {"dropped"}
    assert story.last.findings[0].subject == "unknown_task"
    assert story.last.summary.startswith(
        "6 jobs of bill were dropped in the last 5 s, because the workers do not know the task."
    )
    assert story.play(320, dropping("unknown_task", 3, passed=0)).verdict == ("critical", "dropped")
    assert story.play(620, busy).verdict == ("ok", "flowing")


def test_one_unknown_task_among_thousands_never_becomes_usual():
    story = Story(DEFAULTS)
    for _ in range(4):
        story.play(700, busy).forget().play(5, dropping("unknown_task"))
        assert story.sent == {"dropped"}


@pytest.mark.parametrize("reason", sorted(set(get_args(DropReason)) - {"revoked"}))
def test_the_first_drop_of_any_kind_is_sent_in_a_queue_that_had_none(reason):
    story = Story(DEFAULTS).play(600, busy).play(5, dropping(reason))
    assert (story.verdict, story.sent) == (("warning", "dropped"), {"dropped"})


def test_a_small_share_that_always_expires_is_only_noted_until_it_rises():
    story = Story(DEFAULTS).play(3600, dropping("expired", every=25))
    assert story.alarms == set()
    assert story.last.notes == ("Dropped in the last 10 min: 25 jobs (expired).",)
    assert story.play(180, dropping("expired", 10)).sent == {"dropped"}


def test_spells_of_expiry_that_recur_are_learned_and_a_larger_one_is_sent():
    story, sent = Story(DEFAULTS), []
    for count in (10, 10, 12, 50):
        story.play(700, busy).forget().play(30, dropping("expired", count))
        sent.append(bool(story.sent))
    assert sent == [True, True, False, True]


def capped(t):
    drop = Drop("length_cap", 20, detail="x-max-length is 100")
    return {**still(arrivals=20), "pending": waiting(100, 25), "consumers": 0, "drops": (drop,)}


def test_a_cap_that_keeps_the_head_young_is_an_outage_however_often_it_recurs():
    story = Story(DEFAULTS)
    for _ in range(3):
        story.play(700, lambda t: moving(t, 5, 5)).forget().play(330, capped)
        assert story.verdict == ("critical", "dropped")
    assert story.last.summary.endswith("(x-max-length is 100). No worker listens. Start a worker.")


def test_cancelling_jobs_is_no_fault_unless_it_hits_most_of_them_for_minutes():
    story = Story(DEFAULTS).play(600, busy).play(5, dropping("revoked", 500)).play(700, busy)
    assert story.alarms == set()
    assert story.play(200, dropping("revoked", 10, passed=0)).sent == {"dropped"}


def test_a_drop_that_the_source_and_a_worker_both_tell_of_counts_once():
    both = {**dropping("rejected", 4)(0), "drops": (Drop("rejected", 4),)}
    story = Story(DEFAULTS).play(600, busy).play(5, lambda t: both)
    assert story.last.findings[0].evidence["dropped"] == 4


def test_drops_outlast_a_restart_and_can_be_accepted_for_one_task():
    story = Story(DEFAULTS).play(60, dropping("unknown_task")).restart(20).play(15, busy)
    assert story.verdict == ("warning", "dropped")
    assert story.accept().play(60, dropping("unknown_task")).last.status == "ok"
    assert story.play(5, dropping("unknown_task", task="ship")).verdict == ("warning", "dropped")


def test_a_dropped_job_that_its_broker_lists_as_dead_is_no_failure():
    def scene(t):
        # The broker shows each of them a poll before its worker's report does.
        dead = tuple(Job(f"j{at}", "dead", T0 + at, 1, "bill") for at in range(5, int(t) + 1, 5))
        said = dropping("unknown_task", passed=0)(t - 5) if t > 5 else {"workers_say": [worker()]}
        return {**said, "dead": waiting(len(dead), t), "jobs": dead[-50:]}

    assert Story(DEFAULTS).play(400, scene).alarms == {"dropped"}


def test_a_delivery_limit_that_drops_is_not_called_poison():
    def scene(t):
        counts = {"redeliveries": 50, "unacked": 1, "drops": (Drop("rejected", 25),)}
        return {**still(arrivals=25), **counts, "consumers": 1}

    assert Story(DEFAULTS).play(200, scene).alarms == {"dropped"}


def repeating(*ids):
    return lambda t: {"workers_say": [worker(passed=9, repeatable=[(i, "remind") for i in ids])]}


def test_an_id_that_succeeds_twice_is_sent_and_one_that_was_only_redelivered_is_not():
    story = Story(DEFAULTS).play(5, repeating("a", "b")).play(600, busy)
    assert story.alarms == set()
    story.play(20, repeating("a"))
    assert (story.sent, story.last.findings[0].subject) == ({"duplicated"}, "a")
    assert story.last.summary.startswith("Job a (remind) has succeeded 5 times.")


def test_a_countdown_past_the_visibility_timeout_is_sent_beforehand():
    held = [Overheld("mail", "visibility", 3600, 7200, task="remind", id="a")]
    story = Story(DEFAULTS).play(10, lambda t: {"workers_say": [worker(overheld=held)]})
    assert story.sent == {"duplicated"}
    assert "will be held for 2 h" in story.last.summary
    assert "visibility_timeout" in story.last.summary


def test_a_job_that_is_only_near_the_acknowledgement_timeout_is_shown_and_not_sent():
    near = (Hazard("acknowledgement", 1800, 1500, is_running=True),)
    story = Story(DEFAULTS).play(10, lambda t: {**moving(t, 5, 5), "hazards": near})
    assert (story.verdict, story.sent) == (("warning", "duplicated"), set())


@pytest.mark.parametrize("kind", ["memory", "eviction", "saves", "disk", "read_only"])
@pytest.mark.parametrize(("is_acute", "status"), [(True, "critical"), (False, "warning")])
def test_a_broker_in_trouble_is_never_idle(kind, is_acute, status):
    troubles = (BrokerTrouble(kind, is_acute, "99 MB of 100 MB"),)
    story = Story(DEFAULTS).play(5, lambda t: {"troubles": troubles})
    assert (story.verdict, story.last.findings[0].subject) == ((status, "broker_full"), "shop")
    assert "(99 MB of 100 MB)" in story.last.summary
    assert story.play(5, lambda t: {}).verdict == ("ok", "idle")
