"""1,260 seeded runs. `python -m benchmarks.diagnosis` prints the score of any number."""

import pytest

from tests.simulation.rig import Rig
from tests.simulation.scenarios import SCENARIOS, burst, run

SEEDS = 60
FAULTS = [name for name, scenario in SCENARIOS.items() if scenario.causes]
HARMLESS = [name for name in SCENARIOS if name not in FAULTS]

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_named_by_the_deadline(name):
    results = [run(name, seed) for seed in range(SEEDS)]
    assert [result for result in results if not result.right] == []


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_event_raises_nothing(name):
    results = [run(name, seed) for seed in range(SEEDS)]
    assert [result for result in results if not result.right and not result.over_limit] == []


def test_the_simulated_bursts_do_pass_the_limit():
    past_warn = 0
    for seed in range(20):
        rig = Rig(seed, "table")
        rig.watch(rig.limits.wait.warn)
        burst(rig)
        past_warn += any(v.pending.oldest_s > rig.limits.wait.warn for _, v in rig.verdicts)
    assert past_warn >= 15
