"""What is known of a run that was cut short, and how much output is kept in all."""

import pytest

from headway.store.crons import output_space


def test_a_silent_run_keeps_the_output_and_the_duration_of_its_last_beat(bench):
    job = bench()
    job.start("a"), job.wait(4)
    job.beat("a", output="\x1b[1;31mloading\x1b[0m password=\x1b[32mhunter2\x1b(B\x1b[m\n")
    job.beat("a"), job.wait(96)
    (run,) = job.runs()
    assert (run.state, run.output) == ("killed", "loading password=***\n")
    assert run.took == pytest.approx(4, abs=0.01)


def test_a_finish_replaces_the_output_of_the_beats(bench):
    job = bench()
    job.start("a"), job.beat("a", output="one\n"), job.wait(7)
    job.finish("a", "killed", output="one\ntwo\n"), job.wait(1)
    job.beat("a", output="one\n")  # It was on its way.
    (run,) = job.runs()
    assert (run.output, run.revived, round(run.took)) == ("one\ntwo\n", False, 7)
    assert job.start("b").state == "running"


def test_beats_bring_no_output_where_none_is_to_be_kept(bench):
    job = bench(output="none")
    job.start("a"), job.beat("a", output="rows")
    assert job.runs()[0].output is None


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (137, "137, which stands for signal 9 (SIGKILL), as sent by kill -9"),
        (143, "143, which stands for signal 15 (SIGTERM)."),
        (255, "exit status 255."),
    ],
)
def test_the_signal_behind_a_status_is_named(bench, status, said):
    job = bench()
    job.ping("failed", exit_code=status)
    assert said in job.status().summary


def test_output_past_the_budget_goes_oldest_success_first(bench):
    job = bench()
    for number, state in enumerate(["failed", "succeeded", "failed", "succeeded", "succeeded"]):
        job.finish(str(number), state, output="é" * 50)
    kept = []
    for budget in (500, 499, 300, 200, 100):
        output_space.trim(job.ledger.store, budget)
        kept.append("".join(run.id for run in job.runs() if run.output))
    assert kept == ["01234", "0234", "024", "24", "2"] and len(job.runs()) == 5
