"""A skip needs proof of life, a killed run may hold its cron again, and overlaps are recorded."""

import pytest

from tests.crons.harness import at


def test_a_retry_after_a_crash_waits_for_the_kill_and_then_runs(bench):
    job = bench()
    job.start("crashed")
    job.wait(10)
    reply = job.ask("retry")
    job.wait(84)
    assert reply.state == job.ask("retry", reply).state == "waiting"
    assert job.states() == ["running"]
    job.wait(2, swept=False)
    assert job.ask("retry", reply).fence == 2
    job.finish("retry")
    assert (job.states(), job.status().status) == (["killed", "succeeded"], "ok")


@pytest.mark.parametrize(
    ("news", "state"),
    [("beat", "skipped"), ("succeeded", "skipped"), ("failed", "skipped"), ("killed", "running")],
)
def test_what_the_holder_does_next_decides(bench, news, state):
    job = bench()
    job.start("a")
    job.beat("a")
    reply = job.ask("b")
    assert reply.state == "waiting"
    job.beat("a") if news == "beat" else job.finish("a", news)
    assert job.ask("b", reply).state == job.ask("b", reply).state == state
    if news == "succeeded":
        assert job.status().status == "ok"


def test_an_old_result_that_comes_late_proves_nothing(bench):
    job = bench()
    job.start("a")
    job.wait(60)
    reply = job.ask("b")
    job.finish("a", finished_ago_s=30)
    assert job.ask("b", reply).state == "running"


def test_of_those_that_wait_one_runs_however_short_it_is(bench):
    job = bench()
    job.start("crashed")
    replies = {run_id: job.ask(run_id) for run_id in "abc"}
    job.wait(96)
    assert [job.ask(run_id, replies[run_id]).state for run_id in "ab"] == ["running", "skipped"]
    job.finish("a")
    assert job.ask("c", replies["c"]).state == "skipped"


def test_a_client_that_cannot_wait_is_told_at_once(bench):
    job = bench()
    job.start("a")
    job.wait(40)
    reply = job.start("b")
    assert reply.state == "skipped" and "last heard 40 s ago" in reply.reason


@pytest.mark.parametrize("stays", [True, False])
def test_a_slot_is_not_missed_while_its_start_waits(bench, stays):
    job = bench(schedule="1 * * * *", grace=10)
    job.wait(30)
    job.start("crashed")
    job.wait_until("2027-01-04T02:01:00Z")
    reply = job.ask("due")
    for _ in range(18):
        job.wait(4)
        if stays and job.ask("due", reply).state == "running":
            job.beat("due")
    assert job.now > at("2027-01-04T02:02:10Z")
    assert job.states() == ["killed", "running" if stays else "missed"]


@pytest.mark.parametrize(("unreachable", "state"), [("run", "running"), ("skip", "skipped")])
def test_a_wait_ends_even_if_heartbeats_cannot_be_read(bench, unreachable, state):
    job = bench(unreachable=unreachable)
    job.start("a")
    reply = job.ask("b")
    job.outage(280)
    assert job.ask("b", reply).state == "waiting"
    job.outage(10)
    assert job.ask("b", reply).state == state


def cut_off_and_back(job):
    job.start("a")
    job.wait(100)
    assert not job.beat("a").stop
    assert job.states() == ["killed"]


def test_a_killed_run_that_finishes_is_not_taken_for_a_crash(bench):
    job = bench()
    cut_off_and_back(job)
    job.finish("a")
    status = job.status()
    assert status.summary.endswith("It later reported that it succeeded.")
    assert "cut off, not dead" in status.advice


def test_a_killed_run_that_beats_again_holds_its_cron_until_it_ends(bench):
    job = bench()
    cut_off_and_back(job)
    assert job.status().running and "beating again" in job.status().summary
    assert job.start("cannot-wait").state == "skipped"
    reply = job.ask("can-wait")
    assert not job.beat("a").stop
    assert job.ask("can-wait", reply).state == "skipped"
    job.finish("a")
    assert job.ask("next").state == "running"
    assert job.states() == ["killed", "skipped", "skipped", "running"]
    assert not any(run.overlapped for run in job.runs())


@pytest.mark.parametrize("end", ["silence", "killed"])
def test_a_revived_run_can_die_again(bench, end):
    job = bench()
    cut_off_and_back(job)
    job.wait(96) if end == "silence" else job.finish("a", "killed")
    assert not job.status().running
    assert job.start("b").state == "running"


def test_a_revived_run_keeps_its_limits(bench):
    job = bench(max_runtime=120, progress_timeout=60)
    cut_off_and_back(job)
    assert job.beat("a", idle_s=61).stop
    job.wait(30)
    assert job.beat("a").stop and job.start("b").state == "running"


def test_a_replaced_run_holds_nothing_and_its_overlap_is_recorded(bench):
    job = bench()
    job.start("a")
    job.wait(100)
    job.start("b")
    job.wait(20)
    job.finish("b")
    assert job.beat("a").stop
    job.finish("a", "killed", exit_code=137)
    assert [run.overlapped for run in job.runs()] == ["b", "a"]
    assert "overlapped another" in job.status().notes[0]
    assert job.start("c").state == "running"


@pytest.mark.parametrize("joins", [True, False])
@pytest.mark.parametrize("overlap", ["skip", "allow"])
def test_a_run_that_began_without_leave_has_its_overlap_recorded(bench, joins, overlap):
    job = bench(overlap=overlap)
    job.start("a")
    job.wait(30)
    job.finish("a")
    job.wait(30)
    if joins:
        job.start("b", started_ago_s=40)
    else:
        job.finish("b", took_s=0.01, finished_ago_s=40)
    expected = ["b", "a"] if overlap == "skip" else [None, None]
    assert [run.overlapped for run in job.runs()] == expected


def test_runs_that_follow_each_other_or_a_dead_one_do_not_overlap(bench):
    job = bench()
    job.start("dead")
    job.wait(200)
    job.finish("a", took_s=10, finished_ago_s=150)
    job.finish("b", took_s=10, finished_ago_s=140.1)
    job.finish("dead", "killed", exit_code=137, finished_ago_s=190)
    job.run()
    assert [run.overlapped for run in job.runs()] == [None] * 4
