"""Right causes and false alarms over seeded simulated runs. Takes the number of seeds."""

import sys

from tests.simulation.scenarios import SCENARIOS, run


def main(seeds=100):
    totals = {True: [0, 0], False: [0, 0]}
    for name, scenario in SCENARIOS.items():
        results = [run(name, seed) for seed in range(seeds)]
        wrong = [result for result in results if not result.right]
        over = sum(result.over_limit for result in wrong)
        total = totals[bool(scenario.causes)]
        total[0] += seeds
        total[1] += len(wrong)
        if scenario.causes:
            print(f"{name:20} named in time: {seeds - len(wrong)} of {seeds}")
        else:
            print(f"{name:20} alarms: {len(wrong)} of {seeds}, {over} on a wait over its limit")
        for result in wrong[:4]:
            print(f"    seed {result.seed}, {result.said}")
    (faults, missed), (harmless, alarms) = totals[True], totals[False]
    print(f"Faults named in time: {faults - missed} of {faults}")
    print(f"Harmless runs with an alarm: {alarms} of {harmless}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
