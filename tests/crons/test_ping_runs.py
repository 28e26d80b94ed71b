"""What pings mean for the ledger."""

HOURLY = {"schedule": "@hourly"}


def test_a_run_that_never_beats_lives_until_its_next_slot_and_holds_no_lock(bench):
    job = bench(**HOURLY)
    job.ping("start")
    job.wait(3000)
    job.run()
    assert job.states() == ["running", "succeeded"]
    job.wait(661)
    assert job.states()[0] == "timed_out"


def test_a_dead_run_is_reported_though_a_later_one_follows(bench):
    job = bench(**HOURLY)
    job.ping("start")
    job.wait(3600)
    job.ping("start")
    job.ping()
    job.wait(61)
    assert (job.states(), job.status().status) == (["timed_out", "succeeded"], "critical")
    job.wait(3540)
    job.ping()
    assert job.status().status == "ok"


def test_repeated_pings_are_harmless(bench):
    job = bench(tolerate=1)
    for state in ("start", "start", "failed", "failed"):
        job.wait(5)
        job.ping(state)
    assert (job.states(), job.status().status) == (["failed"], "ok")
    for state in ("start", "start", "succeeded", "succeeded", "start"):
        job.wait(60)
        job.ping(state, rid="r")
    assert job.states() == ["failed", "succeeded"]


def test_a_repeated_finish_does_not_close_an_older_run(bench):
    job = bench()
    job.ping("start")
    job.wait(600)
    for state in ("start", "succeeded", "succeeded"):
        job.ping(state)
    assert job.states() == ["running", "succeeded"]


def test_quick_runs_are_not_taken_for_repeats(bench):
    job = bench()
    for state in ("start", "succeeded", "start", "succeeded", "failed", "succeeded"):
        job.ping(state)
    assert job.states() == ["succeeded", "succeeded", "failed", "succeeded"]


def test_a_zombies_late_success_does_not_clear_a_newer_failure(bench):
    job = bench()
    for state, rid in (("start", "old"), ("start", "new"), ("failed", "new"), ("succeeded", "old")):
        job.ping(state, rid)
    assert job.status().cause == "failed"


def test_a_finish_after_max_runtime_is_a_late_result(bench):
    job = bench(**HOURLY, max_runtime=60)
    job.ping("start")
    job.wait(120)
    job.ping()
    job.ping()
    assert [(run.state, run.late_state) for run in job.runs()] == [("timed_out", "succeeded")]
    job.wait(3480)
    job.ping()
    assert job.status().status == "ok"


def test_an_outage_does_not_mark_live_jobs_down(bench):
    job = bench(max_runtime=120)
    job.ping("start")
    job.outage(180)
    job.wait(59)
    job.ping()
    assert job.states() == ["succeeded"]


def test_a_finish_that_an_outage_may_have_lost_is_only_a_warning(bench):
    job = bench(max_runtime=120)
    job.ping("start")
    job.outage(180)
    job.wait(61)
    assert (job.status().status, job.status().cause) == ("warning", "timed_out")
