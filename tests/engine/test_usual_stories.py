"""What default settings make of ordinary days and of faults, once they know what is usual."""

import pytest
from msgspec import msgpack

from headway.config.load import load_config
from headway.engine.history import seeded_baseline
from headway.engine.queue import QueueEngine
from headway.model.canary import Canary
from headway.model.figures import EMPTY, UNKNOWN, figure, histogram
from headway.model.limits import Limits
from headway.model.readings import Job, TaskFlow
from headway.model.samples import Facts, Flow, Sample
from tests.engine.story import (
    CHOSEN,
    DEFAULTS,
    T0,
    Story,
    failure,
    moving,
    running_since,
    still,
    waiting,
    worker,
)

MINUTE, HOUR, DAY = 60, 3600, 86400
SLOW_POLL = Limits(poll=300)
BROKER = {"running": UNKNOWN, "dead": UNKNOWN}


def configured(tmp_path, text):
    (tmp_path / "headway.toml").write_text(text)
    return load_config(tmp_path / "headway.toml").limits_of("shop/mail")


def shop(passed=50, task="invoice", *, final=True, expected=False, run_s=0.05, **errors):
    """A poll with so many successes, and so many failures of each kind."""

    def scene(t):
        how = {"final": final, "task": task, "where": "billing.py:41", "expected": expected}
        failed = [
            failure(f"{t}-{error}-{n}", error=error, **how)
            for error, jobs in errors.items()
            for n in range(jobs)
        ]
        tasks = {task: (passed, len(failed))}
        said = worker(passed=passed, failed=failed, tasks=tasks, run_s=run_s)
        return {**BROKER, "workers_say": [said]}

    return scene


DECLINES = shop(49, CardDeclined=1)


def ordinary_shop(limits=DEFAULTS):
    return Story(limits).play(20 * MINUTE, DECLINES).forget()


def test_a_usual_share_of_deaths_is_never_sent_and_soon_not_shown():
    story = Story(DEFAULTS).play(20 * MINUTE, DECLINES)
    assert story.sent == set()
    assert story.forget().play(10 * MINUTE, DECLINES).alarms == set()


@pytest.mark.parametrize(("clean_s", "sent"), [(30, set()), (20 * MINUTE, {"failing"})])
def test_a_rare_error_is_new_only_if_chance_cannot_have_hidden_it(clean_s, sent):
    story = Story(DEFAULTS).play(clean_s, shop()).play(15 * MINUTE, shop(99, CardDeclined=1))
    assert (story.sent, story.last.status == "ok") == (sent, not sent)


@pytest.mark.parametrize(
    ("scene", "error"),
    [
        (shop(31, CardDeclined=19), "CardDeclined"),
        (shop(30, CardDeclined=1, KeyError=19), "KeyError"),
    ],
)
def test_a_rise_is_sent_with_its_comparison_and_outlasts_a_restart(scene, error):
    story = ordinary_shop().play(2 * MINUTE, scene)
    assert story.sent == {"failing"}
    assert (
        f"of invoice jobs fail with {error} at billing.py:41, where 2% is usual."
        in story.last.summary
    )
    story.forget().restart(30).play(10 * MINUTE, scene)
    assert {verdict.cause for verdict in story.verdicts} == {"failing"}
    assert story.last.status == "critical"
    assert "where 2% is usual" in story.last.summary
    assert story.play(12 * MINUTE, DECLINES).last.status == "ok"


def test_a_slow_decline_is_not_learned():
    story = Story(SLOW_POLL)
    for percent in range(2, 16):
        story.play(DAY / 2, shop(100 - percent, CardDeclined=percent))
    assert story.verdict == ("warning", "failing")


def test_an_accepted_share_is_usual_and_a_worse_one_is_not():
    worse = shop(35, CardDeclined=15)
    story = ordinary_shop().play(5 * MINUTE, worse).accept().play(5, worse).forget()
    assert story.play(10 * MINUTE, worse).alarms == set()
    assert story.play(5 * MINUTE, shop(5, CardDeclined=45)).sent == {"failing"}


def test_one_death_by_a_new_error_is_sent_but_not_a_known_one_on_a_new_line():
    moved = failure("1", error="CardDeclined", final=True, task="invoice", where="billing.py:43")
    story = ordinary_shop().play(5, lambda t: {**BROKER, "workers_say": [worker(failed=[moved])]})
    assert story.play(2 * MINUTE, DECLINES).alarms == set()
    story.play(5, shop(KeyError=1)).play(2 * MINUTE, DECLINES)
    assert story.sent == {"dead_jobs"}
    assert "No job of this queue has died of that before" in story.last.summary


@pytest.mark.parametrize(
    ("config", "scene"),
    [
        ('[queues."*"]\nexpected_errors = ["Card*"]', shop(5, CardDeclined=45)),
        ('[tasks."inv*"]\nexpected_errors = ["CardDeclined"]', shop(5, CardDeclined=45)),
        ('[queues."*"]\ndead_jobs = "any"', shop(5, expected=True, CardDeclined=45)),
        ('[queues."*"]\nfailures = { warn = "40%" }', shop(35, CardDeclined=15)),
    ],
)
def test_what_a_setting_allows_is_no_finding(tmp_path, config, scene):
    story = Story(configured(tmp_path, config)).play(5 * MINUTE, shop()).play(6 * MINUTE, scene)
    assert story.alarms == set()


@pytest.mark.parametrize(
    ("config", "verdict"),
    [
        ('[queues."*"]\nfailures = { warn = "1%", critical = "25%" }', ("warning", "failing")),
        ('[tasks.invoice]\nfailures = { critical = "1.5 %" }', ("critical", "failing")),
        ('[queues."*"]\ndead_jobs = "any"', ("warning", "dead_jobs")),
        (
            '[tasks."*"]\ndead_jobs = "any"\n[tasks.invoice]\ndead_jobs = "unusual"',
            ("ok", "flowing"),
        ),
        ('[tasks.other]\ndead_jobs = "any"', ("ok", "flowing")),
    ],
)
def test_a_setting_wins_over_what_is_usual(tmp_path, config, verdict):
    assert ordinary_shop(configured(tmp_path, config)).verdict == verdict


def test_a_blip_whose_retries_pass_is_not_sent_and_an_outage_is():
    refusing = shop(0, final=False, TimeoutError=10)
    story = Story(DEFAULTS).play(5 * MINUTE, shop()).play(90, refusing).play(5 * MINUTE, shop())
    assert story.sent == set()
    assert story.play(4 * MINUTE, refusing).sent == {"failing"}


def retrying_on_a_broker(t, jobs, attempts=1):
    listed = tuple(
        Job(f"{t}-{n}", "retrying", T0 + t, attempts, failed_at=T0 + t) for n in range(jobs)
    )
    return {**BROKER, "retrying": figure(jobs, 5), "jobs": listed}


@pytest.mark.parametrize("limits", [DEFAULTS, CHOSEN])
def test_successes_that_cannot_be_seen_are_not_none(limits):
    story = Story(limits).play(20 * MINUTE, lambda t: retrying_on_a_broker(t, 2))
    assert story.alarms == set()
    story.play(6 * MINUTE, lambda t: retrying_on_a_broker(t, 40, 2))
    assert story.sent == {"failing"}
    assert "there are 40, where about 2 is usual" in story.last.summary


def test_old_dead_rows_are_no_outage_at_the_first_read():
    dead = [Job(f"d{n}", "dead", T0 - 3 * DAY, 3, error="KeyError") for n in range(4)]
    again = Job("r", "retrying", T0 - 20, 1, error="TimeoutError", failed_at=T0 - 1)
    table = {"dead": figure(4, 3 * DAY), "retrying": figure(1, 20), "jobs": (*dead, again)}
    assert Story(DEFAULTS).play(10 * MINUTE, lambda t: table | still(-30)).alarms == set()


def with_job(since, task, passed=0, **more):
    def scene(t):
        job = running_since(since, task=task)
        tasks = {"mail": (passed, 0)}
        said = worker(passed=passed, running=[job], tasks=tasks, run_s=0.05, slots=1)
        return {**BROKER, "workers_say": [said], **{k: v(t) for k, v in more.items()}}

    return scene


def test_a_long_job_is_shown_once_and_sent_only_far_beyond_its_own_task():
    story = Story(DEFAULTS).play(MINUTE, shop(task="mail"))
    story.play(10 * MINUTE, with_job(story.t, "report"))
    assert (story.verdict, story.sent) == (("warning", "late"), set())
    story.play(5, shop(1, "report", run_s=600)).forget()
    assert story.play(11 * MINUTE, with_job(story.t, "report")).alarms == set()
    story.play(5, shop(task="mail")).play(6 * MINUTE, with_job(story.t, "mail", passed=5))
    assert story.sent == {"hung"}
    assert story.last.findings[0].basis.others_finish


def test_a_first_long_job_that_holds_up_work_is_late_and_not_hung():
    story = Story(DEFAULTS).play(MINUTE, shop(task="mail"))
    story.play(6 * MINUTE, with_job(60, "report", pending=lambda t: waiting(3, t - 60)))
    assert story.sent == story.alarms == {"late"}
    assert "occupy the workers" in story.last.summary


def test_a_task_has_its_own_run_limit(tmp_path):
    limits = configured(tmp_path, '[tasks."rep*"]\nrun = { warn = "10s", critical = "30s" }')
    assert Story(limits).play(35, with_job(0, "report", passed=1)).verdict == ("critical", "late")
    assert Story(limits).play(35, with_job(0, "export", passed=1)).alarms == set()


def pause(story, seconds):
    began = story.t
    nobody = lambda t: {"pending": waiting(5, t - began), "workers": (), **still(began)}  # noqa: E731
    return story.play(seconds, nobody)


def test_a_cold_start_is_never_sent_and_once_it_recurs_not_shown():
    story = Story(DEFAULTS)
    for _ in range(2):
        assert pause(story, 90).verdict == ("warning", "no_consumer")
        story.play(MINUTE, lambda t: moving(t, 5, 5))
    assert story.sent == set()
    assert pause(story.forget(), 90).alarms == set()
    assert pause(story.play(MINUTE, lambda t: moving(t, 5, 5)), 305).sent == {"no_consumer"}


def overloaded(since, arrivals=20, run_s=2.0):
    def scene(t):
        backlog = (arrivals - 10) * (t - since) / 5
        return {
            "pending": waiting(backlog, backlog * 5 / arrivals),
            **moving(t, arrivals, 10, run_s),
        }

    return scene


def test_an_overload_is_sent_once_the_wait_is_critical():
    story = Story(DEFAULTS).play(590, overloaded(0))
    assert (story.verdict, story.sent) == (("warning", "overloaded"), set())
    assert story.play(15, overloaded(0)).sent == {"overloaded"}


def test_a_batch_is_usual_once_it_has_come_and_cleared_on_two_days():
    story, sent = Story(DEFAULTS), []
    for arrivals in (40, 40, 40, 15):
        began = story.restart(DAY).play(MINUTE, lambda t: moving(t, 1, 1)).forget().t
        story.play(1000 if arrivals == 15 else 500, overloaded(began, arrivals))
        top, end = story.last.pending.count, story.t

        def draining(t, top=top, end=end, began=began):
            return {"pending": waiting(top - 2 * (t - end), t - began - 100), **moving(t, 0, 10)}

        sent.append(story.play(top / 2, draining).play(30, lambda t: moving(t, 1, 1)).sent)
    assert sent == [{"overloaded"}, {"overloaded"}, set(), {"overloaded"}]


def test_a_slow_task_in_a_shared_queue_is_named_after_a_few_jobs():
    def tasks(api_s):
        return {
            "api": TaskFlow(2, histogram([api_s] * 2)),
            "mail": TaskFlow(8, histogram([0.05] * 8)),
        }

    story = Story(DEFAULTS).play(20, lambda t: moving(t, 10, 10) | {"tasks": tasks(0.05)})
    story.play(11 * MINUTE, lambda t: overloaded(-15)(t) | {"tasks": tasks(6)})
    assert story.sent == {"late"}
    assert "Jobs of api take 5.8 s, where 54 ms is usual" in story.last.summary
    assert "Add workers" not in story.last.summary


def test_an_old_backlog_is_not_ok_at_the_first_look():
    story = Story(DEFAULTS).play(20, lambda t: {"pending": waiting(200, 1500 + t), **BROKER})
    assert [verdict.status for verdict in story.verdicts] == ["warning"] * 3 + ["critical"]
    assert story.sent == {"no_consumer"}


def test_a_backlog_that_is_deleted_does_not_drain():
    story = Story(CHOSEN).play(30, lambda t: {"pending": waiting(500, 70 + t), **moving(t, 0, 0)})
    story.play(15, lambda t: {"pending": waiting(500 / (t - 25), 70 + t), **moving(t, 0, 0)})
    assert (story.verdict, story.last.drain_s) == (("warning", "late"), None)


def test_a_few_old_jobs_in_a_flowing_queue_are_put_down_to_what_holds_them():
    def scene(t):
        busy = worker("w1", running=[running_since(0, "big", task="export")], holds=["big", "7"])
        held = (Job("7", "pending", T0, held_at=T0),)
        return {**BROKER, "held": held, "workers_say": [busy, worker("w2", passed=20)]}

    story = Story(DEFAULTS).play(310, scene)
    assert story.sent == {"late"}
    assert "w1 has prefetched it behind job big (export)" in story.last.summary
    assert "Add workers" not in story.last.summary


def limited(t, other_since=None):
    said = worker(passed=5, throttled=["sms"], excused=True, holds=["1"])
    since = {"sms": T0} | ({} if other_since is None else {"mail": T0 + other_since})
    return {
        **BROKER,
        "pending": waiting(1000 - t, t),
        "waiting_since": since,
        "workers_say": [said],
    }


def test_a_rate_limit_is_ok_while_it_drains_and_starves_no_other_task():
    story = Story(DEFAULTS).play(400, limited)
    assert (story.verdict, story.alarms) == (("ok", "throttled"), set())
    story.play(310, lambda t: limited(t, 400))
    assert (story.sent, story.last.findings[0].subject) == ({"throttled"}, "sms")
    assert "a job of mail has waited 5 min" in story.last.summary


def fleet(*starts):
    return lambda t: {
        **BROKER,
        "workers_say": [worker(f"w{n}", passed=k) for n, k in enumerate(starts)],
    }


def test_a_worker_that_takes_nothing_is_named_unless_it_never_did():
    assert Story(DEFAULTS).play(7 * MINUTE, fleet(5, 5, 0)).alarms == set()
    story = Story(DEFAULTS).play(MINUTE, fleet(5, 5, 5)).play(310, fleet(7, 8, 0))
    assert (story.sent, story.last.findings[0].subject) == ({"bad_worker"}, "w2")
    assert story.restart(20).play(30, fleet(7, 8, 0)).verdict == ("warning", "bad_worker")
    assert story.play(5, fleet(5, 5, 5)).last.status == "ok"


def test_rates_are_lower_bounds_while_some_workers_do_not_report():
    def scene(taken):
        def poll(t):
            producer = worker("web", serves=None, worker="")
            producer["queues"]["mail"].enqueued = 20
            return {**BROKER, "workers_say": [producer, worker(passed=taken)]}

        return poll

    story = Story(DEFAULTS).play(MINUTE, scene(20))
    assert story.last.completions_is == "exact"
    assert story.play(MINUTE, scene(10)).last.completions_is == "at_least"
    assert "Some workers of this queue do not report" in story.last.notes[0]


def test_a_table_counts_for_workers_that_do_not_report():
    story = Story(DEFAULTS).play(
        150, lambda t: moving(t, 20, 20) | {"workers_say": [worker(passed=5)]}
    )
    assert (story.last.completions_per_min, story.last.completions_is) == (240, "exact")


def office(t):
    is_open = 9 * HOUR <= t % DAY < 17 * HOUR and t % (7 * DAY) < 5 * DAY
    return moving(t, 60, 60) if is_open else moving(t - t % HOUR - HOUR, 0, 0)


@pytest.mark.slow
def test_nights_and_weekends_are_learned_and_a_silent_morning_is_sent():
    story = Story(SLOW_POLL).play(7 * DAY, office).forget()
    assert story.play(7 * DAY + 11 * HOUR, office).alarms == set()
    stopped = story.t
    assert story.play(40 * MINUTE, lambda t: still(stopped)).sent == {"silent"}
    assert story.restart(600).play(DAY, lambda t: still(stopped)).verdict == ("warning", "silent")
    assert story.accept().play(300, lambda t: still(stopped)).last.status == "ok"


@pytest.mark.parametrize(
    ("config", "verdict"),
    [
        ('[queues."*"]\nexpect = "2m"', ("critical", "silent")),
        ('[tasks.invoice]\nexpect = "2m"', ("critical", "silent")),
        ('[queues."*"]\nexpect = "off"', ("ok", "idle")),
    ],
)
def test_expect(tmp_path, config, verdict):
    story = Story(configured(tmp_path, config)).play(MINUTE, shop()).play(115, shop(0))
    assert story.alarms == set()
    assert story.play(15, shop(0)).verdict == verdict


def test_a_task_is_not_missed_while_successes_have_no_names(tmp_path):
    story = Story(configured(tmp_path, '[tasks.invoice]\nexpect = "1m"'))
    story.play(10, lambda t: moving(t, 5, 5) | {"tasks": {"invoice": TaskFlow(5)}})
    assert story.play(2 * MINUTE, lambda t: moving(t, 900, 900)).alarms == set()


def test_a_rate_that_skips_polls_is_an_estimate():
    def scene(t):
        return moving(t, 5, 5) | ({"completions": None} if t % 20 == 0 else {})

    assert Story(DEFAULTS).play(MINUTE, scene).last.completions_is == "estimate"


def test_a_canary_that_waited_behind_a_burst_has_a_moment_to_finish():
    def scene(t):
        left = max(0, 1000 - 10 * t)
        canary = Canary("waiting" if left else "writing", due_at=T0)
        return {"pending": waiting(left, t), "canary": canary, **moving(t, 0, 50)}

    story = Story(CHOSEN).play(110, scene)
    assert story.alarms == set()
    assert story.play(60, scene).verdict == ("warning", "canary_failing")


def test_the_sdk_does_not_make_the_usual_errors_new():
    def table(t):
        dead = Job(str(t), "dead", T0 + t, 1, error=f"shop.CardDeclined: order {t}")
        return {"dead": figure(100, 5), "jobs": (dead,), **moving(t, 50, 49)}

    story = Story(DEFAULTS).play(15 * MINUTE, table).forget()
    assert story.play(6 * MINUTE, DECLINES).alarms == set()
    blind = Story(SLOW_POLL).play(4 * DAY, lambda t: BROKER)
    assert blind.play(30 * MINUTE, DECLINES).sent == set()


def test_a_stall_is_not_called_overload_as_it_ends():
    story = Story(DEFAULTS).play(320, lambda t: {"pending": waiting(t, t), **still(1, 5)})
    assert story.sent == {"stalled"}
    story.forget().play(
        60, lambda t: {"pending": waiting(966 - 2 * t, 640 - t), **moving(t, 5, 15)}
    )
    assert not [verdict for verdict in story.verdicts if "Add workers" in verdict.summary]
    assert story.verdict == ("ok", "draining")


def test_a_long_job_beside_free_slots_is_no_reason_for_a_stall():
    report = (Job("r", "running", T0, task="report"),)

    def table(t, **more):
        return {"running": figure(1, t), "jobs": report, **more}

    mails = {"tasks": {"mail": TaskFlow(5, histogram([0.05] * 5))}}
    story = Story(DEFAULTS).play(60, lambda t: table(t, **moving(t, 5, 5), **mails))
    story.play(310, lambda t: table(t, pending=waiting(t - 60, t - 60), **still(60, 5)))
    assert story.sent == {"stalled"}


def test_a_slow_service_keeps_its_name_at_polls_that_find_only_young_jobs():
    def scene(t):
        job = running_since(t - 4, dependency="geo") if t % 15 == 0 else running_since(t - 0.5)
        said = worker(passed=1, run_s=5, running=[job], slots=1)
        return {**BROKER, "pending": waiting(t, t * 0.8), "workers_say": [said]}

    story = Story(DEFAULTS).play(10, shop(task="mail")).play(90, scene).forget()
    assert story.play(5 * MINUTE, scene).alarms == {"dependency"}


@pytest.mark.parametrize("report_is_late_by", [-5, 0, 5])
def test_a_death_that_the_source_tells_has_the_task_and_place_of_its_report(
    tmp_path, report_is_late_by
):
    def scene(t):
        dead = (Job("7", "dead", T0 + 20, 1, error="KeyError"),) * (t >= 20)
        failed = [failure(7, error="KeyError", task="invoice", where="work.py:9")]
        said = worker(passed=5, failed=failed * (t == 20 + report_is_late_by))
        return {"dead": figure(len(dead), 1), "jobs": dead, "workers_say": [said]}

    story = Story(configured(tmp_path, '[tasks.invoice]\ndead_jobs = "any"')).play(40, scene)
    assert story.sent == {"dead_jobs"}
    assert {kind: known.died for kind, known in story.queue.baseline.errors.items()} == {
        "KeyError at work.py": 1
    }


def test_ordinary_deaths_do_not_push_out_one_that_matters(tmp_path):
    story = ordinary_shop(configured(tmp_path, '[tasks.refund]\ndead_jobs = "any"'))
    story.play(5, shop(0, "refund", CardDeclined=1)).forget().play(9 * MINUTE, DECLINES)
    assert {verdict.cause for verdict in story.verdicts} == {"dead_jobs"}
    assert "(refund)" in story.last.summary


def test_poison_at_a_long_back_off_need_not_use_up_its_attempts():
    def scene(t):
        attempts = 1 + int(t // 900)
        job = Job("7", "retrying", T0, attempts, error="ValueError", failed_at=T0 + t // 900 * 900)
        return {"retrying": waiting(1, t), "jobs": (job,), **moving(t, 5, 5)}

    story = Story(Limits(poll=30)).play(29 * MINUTE, scene)
    assert story.alarms == set()
    assert story.play(2 * MINUTE, scene).sent == {"poison"}


@pytest.mark.parametrize(
    ("front", "quality", "age_s"), [("a", "at_least", 470), ("b", "estimate", 400)]
)
def test_a_lower_bound_outlasts_a_restart(front, quality, age_s):
    def scene(began, front):
        return lambda t: {
            **BROKER,
            "pending": figure(9, t - began, oldest_is="at_least"),
            "front": front,
        }

    story = Story(DEFAULTS).play(400, scene(0, "a")).restart(65).forget().play(5, scene(470, front))
    assert story.last.pending == figure(9, age_s, oldest_is=quality)
    assert {verdict.status for verdict in story.play(30, scene(470, front)).verdicts} == {
        "critical"
    }
    assert story.play(5, lambda t: {**BROKER, "pending": EMPTY}).last.status == "ok"


def test_a_baseline_stays_small_with_ten_thousand_task_names():
    def scene(t):
        names = [f"task{(int(t) * 20 + n) % 10_000}" for n in range(100)]
        failed = [failure(f"{t}", error=f"E{int(t)}x", final=True, task=names[0])]
        tasks = dict.fromkeys(names, (1, 0))
        return {**BROKER, "workers_say": [worker(passed=100, failed=failed, tasks=tasks)]}

    baseline = Story(DEFAULTS).play(10 * MINUTE, scene).queue.baseline
    assert len(baseline.tasks) <= 202
    assert len(msgpack.encode(baseline)) < 100_000


def test_a_baseline_is_seeded_from_samples_that_name_no_errors():
    flow = Flow(300, 300, 294, deaths=6, runs=histogram([0.05] * 293 + [600]))
    dead = (Job("1", "dead", T0, error="CardDeclined"),)
    old = [
        Sample(
            T0 - 300 * n, 300, EMPTY, EMPTY, flow=flow, facts=Facts(instrumented=True, dead=dead)
        )
        for n in range(100, 0, -1)
    ]
    story = Story(DEFAULTS)
    story.queue = QueueEngine("shop/mail", DEFAULTS, baseline=seeded_baseline(old, DEFAULTS))
    assert story.play(5 * MINUTE, DECLINES).sent == set()
    story.play(11 * MINUTE, DECLINES).forget()
    assert story.play(10 * MINUTE, with_job(story.t, "report")).alarms == set()


def test_a_queue_that_loses_its_task_names_keeps_its_usual_share_of_failures():
    def scene(t, task):
        failed = [failure(f"{t}-{n}", error="Declined", task=task, final=True) for n in range(2)]
        said = worker(passed=48, failed=failed, tasks={task: (48, 2)} if task else {})
        return {"workers_say": [said], "keeps_only_quarantined": True}

    story = Story(DEFAULTS).play(1800, lambda t: scene(t, "bill")).forget()
    assert story.play(1800, lambda t: scene(t, None)).sent == set()
