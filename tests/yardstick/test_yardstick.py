"""That the yardstick measures what it says. `python -m benchmarks.yardstick` gives the figures."""

import pytest

from headway.model.status import SourceStatus, Verdicts
from tests.incidents.bench import Bench
from tests.yardstick.faults import FAULTS
from tests.yardstick.score import Run, Score, play
from tests.yardstick.traffic import MONDAY, Trace
from tests.yardstick.trial import AGE_RULE, POLL_S, Trial
from tests.yardstick.views import VIEWS
from tests.yardstick.world import DAY, HOUR, MINUTE

pytestmark = pytest.mark.slow


def test_its_messages_are_those_of_the_real_store_and_webhook(store, tmp_path, receiver):
    bench, trial = Bench(store, tmp_path, receiver), Trial("steady", "table", 3)
    bench.start(limits="", poll="5s")

    def watch(seconds):
        for _ in range(round(seconds / POLL_S)):
            trial.poll()
            bench.now = trial.world.now - 1
            bench.feed(1, Verdicts(SourceStatus("shop", "sql", "ok"), (trial.verdict,), 0))

    watch(2 * MINUTE)
    FAULTS["dependency_refuses"].lay(trial.world, 0)
    watch(8 * MINUTE)
    trial.world.tasks[0].troubles = []
    watch(12 * MINUTE)
    ours = [(each.event, each.status, each.summary) for each in trial.monitor.messages]
    assert ours == [(body["event"], body["status"], body["summary"]) for body in bench.bodies()]
    assert (ours[0][0], ours[-1][0]) == ("opened", "resolved")


@pytest.mark.parametrize("view", VIEWS)
def test_a_run_is_the_same_each_time_and_a_fault_leaves_its_world_alone(view):
    calm = play(Run("stop_start_deploys", view, 1, 10 * MINUTE, faults=0))
    beside = play(Run("stop_start_deploys", view, 1, 10 * MINUTE, only_faults=("frozen_pool",)))
    assert calm.calm == beside.calm
    score = Score([beside])
    assert len(score.sent) == len(score.caught_by(AGE_RULE)) == 1
    assert score.days == pytest.approx(10 * MINUTE / DAY, rel=0.02)


@pytest.mark.parametrize(
    "fault",
    ["frozen_pool", "hanging_jobs", "workers_stopped", "bad_deploy", "poison_job", "overload"],
)
def test_set_limits_keep_their_deadline(fault):
    views = list(FAULTS[fault].causes)
    graded = []
    for seed in range(3):
        trial = Trial("steady", views[seed % len(views)], seed, set_limits=True)
        trial.watch(5 * MINUTE)
        graded.append(trial.with_fault(fault))
    assert any(graded)
    assert [each for each in graded if each and not each.in_time] == []


def test_a_trace_may_hold_counts_or_single_arrivals(tmp_path):
    counts = [
        f"2024-01-{1 + hour // 24:02} {hour % 24:02}:00:00,{hour % 24}" for hour in range(400)
    ]
    (tmp_path / "counts.csv").write_text("\n".join(["timestamp,value", *counts]))
    trace = Trace(tmp_path / "counts.csv")
    assert [trace.level(MONDAY + 21 * DAY + hour * HOUR) for hour in (0, 23)] == [0, 1]

    arrivals = [f"2024-01-01 00:00:{second:02}.5,1" for second in (0, 1, 2, 3, 20, 21, 30)]
    (tmp_path / "arrivals.csv").write_text("\n".join(["TIMESTAMP,Tokens", *arrivals]))
    trace = Trace(tmp_path / "arrivals.csv")
    assert [trace.level(MONDAY + second) for second in (5, 15, 25)] == [2, 0, 1]
