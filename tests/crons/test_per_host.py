"""Crons that run on each of several hosts."""

import pytest

from headway.crons.sweep import tidy
from headway.store.crons import survey
from tests.crons.harness import empty

HOURLY = {"schedule": "0 * * * *", "per_host": True}
DAY = 86400


def run(job, host, state="succeeded", **fields):
    run_id = f"{host}-{job.now * 1000:.0f}"
    assert job.start(run_id, host=host, **fields).state == "running"
    job.finish(run_id, state)


def slot(job, *hosts, **fields):
    """These hosts run the next slot, and its grace passes."""
    job.wait(3600 - job.now % 3600)
    for host in hosts:
        run(job, host, **fields)
    job.wait(61)


def missed(job):
    return [run.host for run in job.runs() if run.state == "missed"]


def test_each_host_has_its_own_lock_and_slots_to_claim(bench):
    job = bench(per_host=True)
    assert [job.start(h, host=h, slot=60).state for h in "abc"] == ["running"] * 3
    assert job.start("again", host="b").state == "skipped"
    for host in "abc":
        job.finish(host)
    assert not any(run.overlapped for run in job.runs())


def test_a_start_can_ask_for_its_own_host_or_for_overlap(bench):
    job = bench()
    assert [job.start(h, host=h, per_host=True).state for h in "ab"] == ["running"] * 2
    terms = job.start("twin", host="a", per_host=True, may_overlap=True)
    assert (terms.state, terms.overlap, terms.per_host) == ("running", "allow", True)
    assert job.start("plain", host="c").state == "skipped"


def test_a_success_clears_only_its_own_hosts_failure(bench):
    job = bench(per_host=True)
    run(job, "a", "failed"), run(job, "b", "failed"), run(job, "c"), run(job, "c")
    status = job.status()
    assert (status.status, status.cause) == ("critical", "failed")
    assert "A run on b failed" in status.summary and "also in trouble on a." in status.summary
    run(job, "b")
    assert "A run on a failed" in job.status().summary and "also" not in job.status().summary
    run(job, "a"), run(job, "c")
    assert job.status().status == "ok"


def test_failures_are_tolerated_host_by_host(bench):
    job = bench(per_host=True, tolerate=1)
    run(job, "a", "failed"), run(job, "b", "failed")
    assert job.status().status == "ok"
    run(job, "a", "failed")
    assert job.status().status == "critical"


def test_a_host_misses_its_own_slots_until_it_is_back_or_forgotten(bench):
    job = bench(**HOURLY)
    slot(job, "a", "b", "c")
    slot(job, "b")
    assert missed(job) == ["a", "c"]
    slot(job, "a", "b")
    status = job.status()
    assert "no run began on c" in status.summary and "cron forget job c" in status.advice
    assert job.ledger.forget_host("job", "c", job.now)
    assert not job.ledger.forget_host("job", "c", job.now)
    slot(job, "a", "b")
    assert (job.status().status, missed(job)) == ("ok", ["a"])


def test_the_newest_trouble_stays_in_the_lead(bench):
    job = bench(per_host=True)
    run(job, "a", "failed"), run(job, "b", "killed"), run(job, "a", "failed")
    assert job.status().cause == "killed"


@pytest.mark.parametrize("per_host", [True, False])
def test_a_slot_that_is_held_back_for_a_long_run_is_a_skip(bench, per_host):
    job = bench(schedule="0 * * * *", dead_after=DAY, per_host=per_host)
    job.start("long", host="a")
    job.wait(3601), job.beat("long"), job.wait(60)
    assert (job.states(), job.status().status) == (["running", "skipped"], "warning")
    job.finish("long")
    assert job.status().status == "ok"
    slot(job)
    assert job.status().cause == "missed"


def test_every_counts_from_each_hosts_own_run(bench):
    job = bench(every=600, per_host=True)
    run(job, "a"), run(job, "b")
    job.wait(600), run(job, "a"), job.wait(61)
    assert missed(job) == ["b"]


def test_a_late_report_withdraws_only_its_own_hosts_miss(bench):
    job = bench(**HOURLY)
    slot(job, "a", "b", "c")
    slot(job, "a")
    job.finish("late", host="b", finished_ago_s=55, took_s=5)
    assert missed(job) == ["c"]


def test_a_new_host_takes_the_place_of_one_that_went_in_the_same_slot(bench):
    job = bench(**HOURLY)
    slot(job, "a", "b")
    run(job, "a", "failed")
    slot(job, "c", "d")
    assert (job.status().status, missed(job)) == ("ok", [])
    slot(job, "e")
    assert len(missed(job)) == 1


def test_a_host_that_is_long_gone_is_forgotten_and_so_are_all_without_per_host(bench):
    job = bench(schedule="0 0 * * *")
    run(job, "a", per_host=True), run(job, "b", per_host=True)
    job.wait(41 * DAY), run(job, "a", per_host=True), tidy(job.ledger, job.now)
    assert job.status().status == "ok"
    run(job, "c", "failed", per_host=True), run(job, "a")
    assert job.status().status == "ok"


def test_a_busy_host_does_not_push_out_anothers_success(bench, monkeypatch):
    monkeypatch.setattr(survey, "KEPT", 2)
    job = bench(per_host=True)
    run(job, "a", "failed"), run(job, "a")
    for _ in range(4):
        run(job, "b")
    tidy(job.ledger, job.now)
    assert ([run.host for run in job.runs()], job.status().status) == (list("aabb"), "ok")


def test_a_run_that_was_cut_off_is_replaced_only_by_one_that_it_would_overlap(bench):
    job = bench(per_host=True)
    job.start("a", host="a"), job.start("free", host="c", may_overlap=True), job.wait(96)
    run(job, "b"), run(job, "c")
    assert not job.beat("a").stop and not job.beat("free").stop
    assert job.start("held", host="a").state == "skipped"
    job.wait(96), run(job, "a")
    assert job.beat("a").stop


def test_nothing_due_meets_the_slot_and_clears_no_failure(bench):
    for settings in (HOURLY, {"schedule": "0 * * * *"}):
        job = bench(**settings)

        def pass_slot(job=job):
            job.wait(3595 - job.now % 3600)
            job.finish(f"no-{job.now:.0f}", "skipped", host="a", not_due=True)
            job.wait(70)

        pass_slot()
        assert (job.status().status, job.runs()) == ("ok", [])
        slot(job)
        assert job.status().cause == "missed"
        pass_slot()
        assert job.status().status == "ok"
        slot(job, "a", state="failed")
        pass_slot()
        assert job.status().cause == "failed"
        empty(job.ledger.store)
