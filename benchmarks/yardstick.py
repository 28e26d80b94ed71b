"""Grades the messages that Headway sends in simulated worlds, beside two plain rules."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from tests.yardstick.faults import FAULTS
from tests.yardstick.score import Run, Score, is_behind_age_rule, play
from tests.yardstick.views import VIEWS
from tests.yardstick.world import DAY, HOUR
from tests.yardstick.worlds import WORLDS


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first seed")
    add("--seeds", type=int, default=1, help="how many draws of each world in each view")
    add("--hours", type=float, default=24, help="how long each is graded")
    add("--history", type=float, default=0, help="days that Headway has watched before")
    add("--faults", type=int, default=4, help="how many are laid over each")
    add("--set-limits", action="store_true", help="with limits that fit each world")
    add("--world", action="append", help=f"{', '.join(WORLDS)}, or the path of a trace")
    add("--view", action="append", choices=VIEWS)
    add("--fault", action="append", choices=FAULTS)
    add("--jobs", type=int, help="how many processes to use")
    add("--explain", action="store_true", help="print each false alarm, miss and wrong cause")
    return parser.parse_args()


def share(part, whole):
    return f"{len(part)}/{len(whole)} ({len(part) / len(whole):.0%})" if whole else "-"


def print_calm(name, score):
    causes = Counter(message.cause for message in score.false).most_common(3)
    print(
        f"{name[-24:]:24} {score.false_per_day:6.2f} false a day {score.not_ok:6.1%} not ok  "
        + ", ".join(f"{count} {cause}" for cause, count in causes)
    )


def print_faults(name, score):
    if score.faults:
        print(
            f"{name:24} sent {share(score.sent, score.faults):14} right cause "
            f"{share(score.right, score.faults):14} median {score.median_delay_s or 0:5.0f} s  "
            f"behind the age rule {len(score.behind_age_rule)}"
        )


def explain(result):
    where = f"{result.run.world} {result.run.view} {result.run.seed}"
    for message in [message for calm in result.calm for message in calm.incidents][:3]:
        print(f"FALSE {where}: {message.cause}: {message.summary}")
    for name, each in result.detections.items():
        said = f"{each.message.cause}: {each.message.summary}" if each.message else "nothing"
        if not each.right or is_behind_age_rule(each):
            print(f"FAULT {where} {name}, evident at {each.evident_s:.0f}, {each.sent_s}: {said}")


def main():
    args = options()
    worlds, views = args.world or list(WORLDS), args.view or VIEWS
    how = args.hours * HOUR, args.history * DAY, args.faults, args.set_limits
    runs = [
        # Each view gets a world of its own, so that five times as many are drawn.
        Run(world, view, seed * len(VIEWS) + VIEWS.index(view), *how, tuple(args.fault or ()))
        for world, view, seed in product(worlds, views, range(args.seed, args.seed + args.seeds))
    ]
    with ProcessPoolExecutor(args.jobs) as pool:
        results = list(pool.map(play, runs))
    for result in results if args.explain else ():
        explain(result)
    for world in worlds:
        print_calm(world, Score([each for each in results if each.run.world == world]))
    for fault in FAULTS:
        print_faults(fault, Score(results, fault))
    for view in views:
        score = Score([each for each in results if each.run.view == view])
        print_calm(view, score)
        print_faults("", score)
    score = Score(results)
    print(f"\n{score.days:.0f} queue-days, {len(score.false)} false incidents")
    print_calm("Headway", score)
    print_faults("", score)
    if args.set_limits:
        print(f"{'':24} by the deadline {share(score.in_time, score.promised)}")
    for rule in results[0].calm[0].plain:
        caught = share(score.caught_by(rule), score.faults)
        print(f"{rule:24} {score.plain_false[rule] / score.days:6.2f} false a day, sent {caught}")


if __name__ == "__main__":
    main()
