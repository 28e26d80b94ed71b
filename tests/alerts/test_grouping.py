import pytest

from headway.crons.messages import Finish
from headway.incidents.assessments import of_cron, of_scheduler
from headway.model.cron_status import CronStatus
from headway.model.schedulers import SchedulerStatus
from headway.model.shared import Shared
from tests.alerts.estate import POLL, Estate, events
from tests.incidents.bench import CALM, STALLED, finding, on_both_stores

QUEUES = [f"shop/q{n}" for n in range(300)]
CRONS = [f"c{n}" for n in range(500)]
EVERYTHING = {*QUEUES, *(f"cron/{name}" for name in CRONS)}
WORKERS = {
    "unknown": lambda n: (),
    "shared": lambda n: ("w1", "w2"),
    "ten pools": lambda n: (f"w{n // 30}",),
    "one each": lambda n: (f"w{n}",),
}


def due(items, step, steps):
    return (
        range(len(items) * step // steps, len(items) * (step + 1) // steps) if step < steps else ()
    )


def silence(estate, name):
    status = SchedulerStatus(
        name=name,
        kind="Celery beat",
        status="critical",
        cause="scheduler_silent",
        summary="It is silent.",
        hosts=("web1",),
    )
    estate.put(f"scheduler/{name}", of_scheduler(status).problem)


def entry(estate, name, cause, stage="ended"):
    """An entry of beat's, which sends the task "send" to shop/mail."""
    status = CronStatus(
        name=name,
        status="critical",
        cause=cause,
        summary="It broke.",
        dated_summary=None if stage == "waiting" else "It broke at 03:00.",
        scheduler="beat",
        task="send",
        queue="shop/mail",
        stage=stage,
    )
    estate.put(f"cron/{name}", of_cron(status).problem)


@pytest.mark.slow
@pytest.mark.cpu_bound
@pytest.mark.parametrize(
    ("workers", "minutes", "warns_first"),
    [("unknown", 8, True), ("shared", 1, True), ("ten pools", 3, False), ("one each", 1, False)],
)
def test_the_storm_is_under_ten_messages_and_hides_nothing(workers, minutes, warns_first):
    estate, steps = Estate(), minutes * 60 // POLL
    for step in range(steps + 48):
        # The first of each come one by one, so that nothing gives the storm away at once.
        early = [step] if step < 3 else [n for n in due(QUEUES, step - 3, steps) if n >= 3]
        for n in early:
            first = finding("stalled", "warning") if warns_first else STALLED
            estate.queue(QUEUES[n], first, WORKERS[workers](n))
        for n in due(QUEUES, step - 48 + 3, steps) if warns_first and step >= 45 else ():
            estate.queue(QUEUES[n], finding("no_consumer"), WORKERS[workers](n))
        if step % 12 == 0:
            for n in due(CRONS, step // 12, minutes):
                estate.cron(CRONS[n], "missed" if n % 50 else "killed", "web1")
        if step == 20:
            estate.cron(CRONS[0], "missed", "web1")
        estate.wait()
        if step == 10:
            estate.queue("shop/bills", finding("failing", subject="KeyError"), WORKERS[workers](0))
            estate.queue("blog/feed", STALLED)
            estate.cron("backup", "killed", "db1")
            estate.cron("report", "failed", "web1")
            unrelated = ["shop/bills", "blog/feed", "cron/backup", "cron/report"]
            alone = [each.targets for each in estate.wait() if each.event == "opened"]
            assert alone == [(target,) for target in unrelated]
    estate.wait(900, 30)
    assert estate.named("opened", "changed") == {*EVERYTHING, *unrelated}
    left = list(estate.open)
    for step in range(20):
        estate.recover(*left[step::20])
        estate.wait(30, 30)
    storm = [each for each in estate.sent if each.target in EVERYTHING]
    assert len(storm) < 10, events(storm)
    assert estate.named("resolved") == {*EVERYTHING, *unrelated}
    ids = [{m.incident_id for m in storm if m.event == event} for event in ("opened", "resolved")]
    assert ids[0] == ids[1]


@pytest.mark.slow
@pytest.mark.cpu_bound
@on_both_stores
def test_a_storm_goes_through_the_store_and_a_restart(bench):
    def die(names):
        for name in names:
            bench.crons.ledger.finish(name, "1", Finish("killed", host="web1"), bench.now)

    stalled = dict.fromkeys((f"q{n}" for n in range(30)), STALLED)
    die(CRONS[:1])
    bench.poll(2, **dict(list(stalled.items())[:5]))
    die(CRONS[1:25])
    bench.poll(2, **stalled)
    bench.start()
    die(CRONS[25:50])
    bench.poll(17, **stalled)
    for name in CRONS[:50]:
        bench.crons.ledger.finish(name, "2", Finish("succeeded"), bench.now)
    bench.poll(CALM, **dict.fromkeys(stalled))
    told = [(b["event"], b.get("grouped_by"), len(b["targets"])) for b in bench.bodies()]
    assert told == [
        ("opened", None, 1),
        ("opened", "source", 5),
        ("changed", "source", 30),
        ("changed", "host", 50),
        ("resolved", "host", 50),
        ("resolved", "source", 30),
    ]
    crons = bench.bodies()[3]
    assert crons["shared"] == "web1"
    assert crons["summary"].startswith(
        "50 crons on the host web1 are in the same trouble. cron/c0:"
    )
    assert bench.bodies()[4]["summary"] == "Resolved for all 50 crons."


def test_two_stalls_in_a_source_are_two_faults_and_a_late_third_is_a_third():
    estate = Estate()
    estate.queue("shop/a", STALLED)
    estate.queue("shop/b", STALLED)
    assert events(estate.wait(700, 100)) == ["opened shop/a", "opened shop/b"]
    estate.queue("shop/c", STALLED)
    assert events(estate.wait()) == ["opened shop/c"]


def test_queues_of_the_same_workers_are_one_fault_and_those_of_others_another():
    estate = Estate()
    for id in QUEUES[:10]:
        estate.queue(id, STALLED, ["w1"])
    estate.wait()
    estate.queue("shop/slow", finding("late"), ["w1", "w2"])
    estate.queue("shop/own", STALLED, ["w9"])
    assert events(estate.wait()) == ["opened shop/own"]
    [update] = estate.wait(100)
    assert update.summary.startswith("11 queues that share the worker w1 are in the same trouble.")


def test_drops_are_one_fault_only_if_they_have_one_reason():
    estate = Estate()
    reasons = ["length_cap", "rejected", "expired", "deleted"]
    for reason in reasons:
        estate.queue(f"shop/{reason}", finding("dropped", subject=reason))
        assert events(estate.wait()) == [f"opened shop/{reason}"]
    for id in QUEUES[:5]:
        estate.queue(id, finding("dropped", subject="expired"))
    assert {each.target for each in estate.wait(100)} == {"shop/expired"}


def test_a_full_broker_is_one_message_however_its_queues_come():
    estate = Estate()
    for id in QUEUES[:20]:
        estate.queue(id, finding("broker_full", subject="shop"))
        estate.wait(60, 60)
    estate.queue("blog/feed", finding("broker_full", subject="blog"))
    estate.wait(900, 100)
    assert events(estate.sent) == ["opened shop/q0", "opened blog/feed"]


@pytest.mark.parametrize("is_cron_first", [False, True])
def test_a_fault_that_a_queue_and_a_cron_both_see_is_one_message(is_cron_first):
    estate = Estate()
    estate.cron("sync", "missed", shares=(Shared("queue", "shop/mail"),))
    estate.wait(300 * is_cron_first, 100)
    estate.queue("shop/mail", STALLED)
    estate.wait(900, 100)
    assert events(estate.sent) == ["opened cron/sync" if is_cron_first else "opened shop/mail"]
    estate.recover(estate.sent[0].target)
    [left] = estate.wait(1800, 100)
    assert left.summary.startswith("1 of 2 has recovered. ")


@pytest.mark.parametrize(("crons", "ago"), [(1, 100), (3, 7200)])
def test_a_dead_scheduler_is_told_at_once_though_crons_of_its_host_were_killed(crons, ago):
    estate = Estate()
    for name in CRONS[:crons]:
        estate.cron(name, "killed", "web1")
    estate.wait(ago, 100)
    silence(estate, "beat")
    silence(estate, "other")
    [told] = estate.wait()
    assert (told.event, told.targets) == ("opened", ("scheduler/beat", "scheduler/other"))


@pytest.mark.parametrize(
    ("cause", "stage", "fault", "target"),
    [
        ("killed", "ended", lambda e: e.queue("shop/mail", STALLED), "shop/mail"),
        ("missed", "ended", lambda e: e.queue("shop/mail", STALLED), "shop/mail"),
        ("killed", "ended", lambda e: entry(e, "b", "missed", "waiting"), "cron/b"),
        ("failed", "ended", lambda e: entry(e, "b", "failed"), "cron/b"),
        ("missed", "due", lambda e: silence(e, "beat"), "scheduler/beat"),
    ],
)
def test_last_nights_run_does_not_hide_todays_fault(cause, stage, fault, target):
    estate = Estate()
    entry(estate, "nightly", cause, stage)
    estate.wait(7200, 600)
    fault(estate)
    assert events(estate.wait()) == [f"opened {target}"]


def test_a_run_that_still_waits_takes_in_its_queue_however_late():
    estate = Estate()
    entry(estate, "nightly", "missed", "waiting")
    estate.wait(7200, 600)
    estate.queue("shop/mail", STALLED)
    assert estate.wait(900, 100) == []


def test_a_killed_run_and_the_job_that_its_queue_has_lost_are_one_message():
    estate = Estate()
    entry(estate, "nightly", "killed")
    estate.wait(75)
    estate.queue("shop/mail", finding("orphaned", "warning"))
    estate.wait(900, 100)
    assert events(estate.sent) == ["opened cron/nightly"]


def test_a_task_that_no_worker_knows_is_one_alert_for_its_queue_and_its_cron():
    estate = Estate()
    estate.queue("shop/mail", finding("dropped", "warning", task="send"))
    estate.wait(60)
    entry(estate, "digest", "missed")
    estate.wait(900, 100)
    assert events(estate.sent) == ["opened shop/mail", "changed shop/mail"]
    assert estate.sent[1].status == "critical"


def test_a_bad_release_is_one_message_for_each_error():
    estate = Estate()
    for id in ("shop/a", "shop/b"):
        estate.queue(id, finding("failing", subject="KeyError", release="v2"))
        estate.wait(300, 100)
    assert events(estate.sent) == ["opened shop/a"]
    estate.queue("shop/c", finding("failing", subject="TypeError", release="v2"))
    [update] = estate.wait(300, 100)
    assert (update.targets, update.shared) == (("shop/a", "shop/b", "shop/c"), "v2")


def test_a_forgotten_or_acknowledged_incident_does_not_take_in_the_next():
    estate = Estate()
    estate.cron("old", "missed", "web1")
    estate.wait(3600, 600)
    estate.cron("new", "killed", "web1")
    assert events(estate.wait()) == ["opened cron/new"]
    estate.mark("cron/new", acknowledged=True)
    estate.cron("newer", "killed", "web1")
    assert events(estate.wait()) == ["opened cron/newer"]


def test_an_acknowledged_storm_still_tells_its_size_and_its_members_other_faults():
    estate = Estate()
    for id in QUEUES[:3]:
        estate.queue(id, STALLED)
    estate.wait()
    estate.mark(QUEUES[0], acknowledged=True)
    for id in QUEUES[:9]:
        estate.queue(id, STALLED)
    assert [len(each.targets) for each in estate.wait(100)] == [9]
    estate.queue(QUEUES[4], finding("poison", subject="7"))
    [news] = estate.wait()
    assert (news.cause, news.summary[:22]) == ("poison", "shop/q4: It is poison.")


def test_those_left_behind_by_a_recovery_are_named():
    estate = Estate()
    for id in QUEUES[:20]:
        estate.queue(id, STALLED)
    estate.wait()
    estate.recover(*QUEUES[:19])
    [left] = estate.wait(3600, 60)
    assert left.summary == "19 of 20 have recovered. shop/q19: It is stalled."


def test_one_that_comes_and_goes_within_a_storm_is_named():
    estate = Estate()
    for name in CRONS[:4]:
        estate.cron(name, "killed", "web1")
        estate.wait(POLL * (name != "c0" and name != "c1"))
    estate.recover("cron/c3")
    [update] = estate.wait(100)
    assert update.summary.endswith("Over already: cron/c3.")


def test_a_drill_is_not_grouped_with_a_real_fault():
    estate = Estate()
    for id in QUEUES[:4]:
        estate.queue(id, STALLED)
    estate.mark(QUEUES[3], drill=True)
    assert [(each.drill, len(each.targets)) for each in estate.wait()] == [(False, 3), (True, 1)]
