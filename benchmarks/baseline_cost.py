"""The engine's CPU with and without its baselines, on the same readings and reports."""

import statistics
import time
from contextlib import ExitStack
from unittest import mock

from headway.config.load import Config
from headway.engine import verdict
from headway.engine.baselines import accepting, learner
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe import flow
from headway.engine.observe.deaf import StartShares
from headway.engine.observe.registry import ProcessRegistry
from headway.engine.rules import RULES, shares, silence
from headway.model.readings import Reading
from headway.monitor.watch import engine_for
from headway.sources import kind_of
from tests.yardstick.trial import Trial

POLLS, TURNS = 500, 7


def recorded(world, view):
    trial, steps = Trial(world, view, 1), []
    world = trial.world
    for _ in range(POLLS):
        world.advance(world.now + 5)
        reports = trial.view.reports(world)
        read = SourceRead("shop", world.now, Reading((trial.view.read(world),)))
        steps.append((Inputs([read], reports), world.now))
    return trial.view.source.kind, steps


def cpu_s(kind, steps):
    engine = engine_for(Config(), ProcessRegistry((), steps[0][1]))
    engine.add_source("shop", kind_of(kind))
    began = time.process_time()
    for inputs, now in steps:
        engine.step(inputs, now)
    return time.process_time() - began


def without_baselines():
    """Leaves out the learning, the rules on it, and the counts by task, error and worker."""
    others = [rule for rule in RULES if rule.__module__ not in (shares.__name__, silence.__name__)]
    stack = ExitStack()
    for target, name, value in (
        (learner, "learn", lambda *_: None),
        (accepting, "set_aside", lambda *_: None),
        (verdict, "RULES", others),
        (flow, "add_tasks", lambda _: {}),
        (flow, "error_flows", lambda *_: ()),
        (StartShares, "deaf_workers", lambda *_: ()),
    ):
        stack.enter_context(mock.patch.object(target, name, value))
    return stack


def main():
    for world, view in (
        ("steady", "celery"),
        ("steady", "celery+sdk"),
        ("declined_cards", "celery+sdk"),
        ("declined_cards", "table"),
    ):
        kind, steps = recorded(world, view)
        pairs = []
        for _ in range(TURNS):
            with without_baselines():
                plain_s = cpu_s(kind, steps)
            pairs.append((cpu_s(kind, steps), plain_s))
        added = statistics.median(whole / plain for whole, plain in pairs) - 1
        poll_us = min(whole for whole, _ in pairs) / POLLS * 1e6
        print(f"{world:15} {view:11} {poll_us:4.0f} µs a poll, {added:.0%} more than without")


if __name__ == "__main__":
    main()
