"""Starts, beats and finishes, and the clocks for heartbeat, progress and run time."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from headway.crons import ledger as ledger_module
from headway.crons.board import Board
from headway.crons.ledger import Ledger, TooManyCrons
from headway.crons.messages import Finish, Start
from headway.crons.settings import OnKilled
from headway.crons.sweep import tidy
from headway.model.cron_runs import Run
from headway.store.crons import survey


def test_a_silent_run_is_killed_at_95_s_and_frees_its_cron(bench):
    job = bench()
    job.start("a")
    job.wait(25)
    job.beat("a")
    assert job.sweep() == pytest.approx(job.now + 95)
    job.wait(94.9)
    assert job.start("b").state == "skipped"
    job.wait(0.2)
    assert (job.status().status, job.status().cause) == ("critical", "killed")
    job.run()
    assert job.states() == ["killed", "skipped", "succeeded"]
    assert job.status().status == "ok"


def test_a_start_does_not_wait_for_the_sweep(bench):
    job = bench()
    job.start("a")
    job.wait(96, swept=False)
    assert job.start("b").state == "running"
    assert job.states() == ["killed", "running"]


def test_a_repeated_start_or_finish_changes_nothing(bench):
    job = bench()
    assert job.start("a") == job.start("a")
    assert job.finish("a", exit_code=0) == job.finish("a", exit_code=0)
    assert job.states() == ["succeeded"]


def test_a_killed_run_may_finish_until_a_newer_one_starts(bench):
    job = bench()
    first = job.start("a")
    job.wait(96)
    assert (job.beat("a").state, job.beat("a").stop) == ("killed", False)
    job.wait(96)
    assert job.start("b").fence == first.fence + 1 == job.beat("a").fence
    assert job.beat("a").stop and not job.beat("b").stop


def test_a_zombies_success_is_noted_and_clears_nothing(bench):
    job = bench()
    job.start("a")
    job.wait(96)
    job.run("failed")
    zombie = job.finish("a", exit_code=0, output="all done")
    assert (zombie.state, zombie.late_state, zombie.output) == ("killed", "succeeded", "all done")
    assert (job.status().status, job.status().last_state) == ("critical", "failed")


def test_with_overlap_an_older_success_does_not_clear_a_newer_failure(bench):
    job = bench(overlap="allow")
    assert job.start("a").state == job.start("b").state == "running"
    job.finish("b", "failed")
    job.finish("a")
    assert job.status().cause == "failed"


def test_after_an_outage_a_run_gets_one_whole_dead_after(bench):
    job = bench()
    job.start("a")
    job.wait(90)
    job.outage(180)
    job.wait(94)
    assert job.states() == ["running"]
    job.wait(2)
    assert job.states() == ["killed"]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("job-29984820-x7k2p", "ok"),
        (f"{'j' * 52}-29984x7k2p", "ok"),
        ("web-5d8f7c9b64-x7k2p", "critical"),
        ("db-20260101", "critical"),
    ],
)
def test_a_pod_that_came_and_went_in_an_outage_is_not_called_missed(bench, host, status):
    job = bench(every=600)
    job.start("a", host=host)
    job.finish("a")
    job.outage(700)
    job.wait(100)
    assert job.status().status == status
    assert ("Headway was down" in " ".join(job.status().notes)) == (status == "ok")
    job.wait(600)
    assert job.status().cause == "missed"


def test_a_pod_that_fell_silent_in_an_outage_may_have_finished(bench):
    job = bench()
    job.start("a", host="job-29984820-x7k2p")
    job.outage(180)
    job.wait(96)
    assert (job.status().status, "may have finished" in job.status().summary) == ("warning", True)
    job.finish("a", state="failed")
    assert job.status().status == "critical"


def test_a_monitor_that_wakes_kills_nothing_before_its_next_pulse(bench):
    job = bench()
    job.start("a")
    job.now += 500
    job.sweep()
    assert job.start("b").state == "skipped"


def test_a_run_keeps_the_dead_after_that_it_was_promised(bench):
    bench(beat=100, dead_after=400).start("a")
    job = bench()
    job.wait(300)
    assert job.states() == ["running"]


def test_beats_do_not_save_a_run_from_max_runtime(bench):
    job = bench(max_runtime=60)
    job.start("a")
    job.wait(59)
    assert not job.beat("a").stop
    job.wait(3)
    assert job.beat("a").stop
    run = job.finish("a", "timed_out", exit_code=143, output="stuck here")
    assert (run.state, run.exit_code, run.late_state) == ("timed_out", 143, None)


def test_progress_has_a_clock_of_its_own(bench):
    job = bench(progress_timeout=60)
    job.start("a")
    assert not job.beat("a", progress="40 of 900", idle_s=59).stop
    assert job.status().progress == "40 of 900"
    assert job.beat("a", idle_s=61).stop
    assert job.status().cause == "timed_out"


def test_a_run_that_began_offline_joins_while_it_runs(bench):
    job = bench()
    job.start("a")
    assert job.start("b", started_ago_s=0).state == "running"
    assert not job.beat("a").stop


def test_a_client_that_missed_its_refusal_and_ran_is_recorded_as_it_ran(bench):
    job = bench()
    job.start("a")
    assert job.start("b").state == job.start("c").state == "skipped"
    job.start("b", started_ago_s=0)
    job.finish("c", "failed")
    assert job.states() == ["running", "running", "failed"]


def test_an_old_result_delivered_late_does_not_fence_a_live_run(bench):
    job = bench()
    job.start("a")
    job.wait(96)
    job.finish("old", "failed", finished_ago_s=3600)
    assert not job.beat("a").stop


def test_skips_warn_then_turn_critical_until_a_success(bench):
    job = bench()
    job.start("a")
    seen = []
    for run_id in "bcd":
        job.start(run_id)
        seen.append(job.status().status)
    assert seen == ["warning", "warning", "critical"]
    job.finish("a")
    assert (job.status().status, job.status().last_state) == ("ok", "succeeded")


def test_tolerate_allows_that_many_in_a_row(bench):
    job = bench(tolerate=2)
    seen = []
    for state in ("failed", "failed", "succeeded", "failed", "killed", "failed"):
        job.run(state)
        seen.append(job.status().status)
    assert seen == ["ok"] * 5 + ["critical"]


def test_a_slot_goes_to_one_scheduler(bench):
    job = bench(overlap="allow")
    job.start("a", slot=600.0)
    job.finish("a")
    assert job.start("b", slot=600.0).state == "skipped"
    job.finish("c", "skipped", slot=600.0)
    assert job.start("d", slot=1200.0).state == "running"
    assert job.states() == ["succeeded", "running"]


def test_a_finish_that_races_the_sweep_gives_one_final_state(bench):
    job = bench(on_killed=OnKilled(command="true"))
    with ThreadPoolExecutor(2) as threads:
        for turn in range(30):
            job.start(f"run-{turn}")
            job.wait(96, swept=False)
            racers = [job.sweep, lambda turn=turn: job.finish(f"run-{turn}")]
            for future in [threads.submit(racer) for racer in racers[:: 1 if turn % 2 else -1]]:
                future.result()
    outcomes = {(run.state, run.late_state, run.hook) for run in job.runs()}
    assert outcomes <= {("succeeded", None, None), ("killed", "succeeded", "due")}


def test_a_beat_between_the_sweeps_look_and_its_verdict_saves_the_run(bench, monkeypatch):
    job = bench()
    job.start("a")
    end_runs = survey.end_runs

    def after_a_beat(db, ended):
        db.execute(sa.text("UPDATE cron_runs SET last_beat_at = :now"), {"now": job.now})
        end_runs(db, ended)

    monkeypatch.setattr(survey, "end_runs", after_a_beat)
    job.wait(96)
    assert job.states() == ["running"]


def test_each_hook_is_handed_to_one_of_several_servers(bench, store):
    job = bench(overlap="allow", on_killed=OnKilled(command="true"))
    for number in range(12):
        job.start(f"run-{number}")
    job.wait(96)

    def claim(_):
        with store.write() as db:
            return [run.id for run in survey.claim_on_killed(db, ["job"], 5)]

    with ThreadPoolExecutor(4) as threads:
        claimed = [run_id for ids in threads.map(claim, range(16)) for run_id in ids]
    assert sorted(claimed) == sorted(run.id for run in job.runs())


def test_queries_do_not_follow_the_number_of_runs(bench, store):
    job, queries, counts = bench(overlap="allow"), [], []
    sa.event.listen(store.engine, "before_cursor_execute", lambda *call: queries.append(call[2]))
    job.sweep(), job.status()
    for size in (3, 1000):
        runs = [
            Run("job", f"{size}-{n}", "running", job.now, None, job.now, 95) for n in range(size)
        ]
        with store.write() as db:
            survey.add_runs(db, runs)
        queries.clear()
        job.wait(10)
        job.status()
        job.wait(90)
        counts.append(sum(not query.startswith("PRAGMA") for query in queries))
        assert set(job.states()) == {"killed"}
    assert counts[0] == counts[1]


def test_pruning_keeps_the_last_hundred_of_each_state(bench):
    job = bench()
    job.run("killed")
    for _ in range(105):
        job.run()
    newest = job.runs()[-1]
    tidy(job.ledger, job.now)
    assert job.states() == ["killed"] + ["succeeded"] * 100
    assert job.runs()[-1] == newest


def test_unknown_crons_register_up_to_a_limit_and_are_forgotten(bench, monkeypatch):
    monkeypatch.setattr(ledger_module, "MAX_REGISTERED", 2)
    job = bench()
    for name in ("one", "two", "one"):
        job.ledger.finish(name, "a", Finish("failed"), job.now)
    with pytest.raises(TooManyCrons, match=r"add \[crons.three\]"):
        job.ledger.start("three", Start("a"), job.now)
    job.run()
    assert [cron.name for cron in Board(job.ledger).statuses(job.now)] == ["job", "one", "two"]
    tidy(job.ledger, job.now + 41 * 86400)
    assert [cron.name for cron in Board(job.ledger).statuses(job.now)] == ["job"]
    assert job.states() == ["succeeded"]


def test_a_cron_taken_out_of_the_config_stops_alarming(bench, store):
    job = bench(every=60)
    job.run("failed")
    assert Board(Ledger(store, {})).statuses(job.now) == []
