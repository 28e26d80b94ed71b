"""The replay against what the live monitor did, poll by poll and in roll-ups."""

from itertools import groupby

import pytest
from msgspec.structs import replace

from headway.calibration.records import Phase
from headway.calibration.replay import replay
from headway.config.queues import LimitSettings, QueueSettings
from headway.incidents.readings import of_queue
from headway.incidents.rules import Case, advance
from headway.model.canary import Canary
from headway.model.figures import figure
from headway.model.limits import Limit, Limits
from headway.model.samples import merge
from tests.calibration.made import polls
from tests.calibration.week import Days, fault
from tests.simulation.rig import Rig
from tests.simulation.scenarios import SCENARIOS

TIGHT = {"*": QueueSettings(wait=LimitSettings(warn=60, critical=600))}


def rolled_up(samples, step):
    return [merge(list(group)) for _, group in groupby(samples, key=lambda s: s.at // step)]


def live_events(readings):
    case, events = Case(), []
    for now, reading in readings:
        case, event = advance(case, reading, now)
        events += [pytest.approx(now, abs=1e-3)] if event in ("opened", "resolved") else []
    return events


@pytest.mark.parametrize("name", SCENARIOS)
def test_polls_replay_as_they_ran_live_and_skipping_changes_nothing(name):
    scenario = SCENARIOS[name]
    for seed, view in enumerate(scenario.views):
        rig = Rig(f"{name}/{seed}", view, slowest=1 / 60, **scenario.options)
        limits = rig.limits
        rig.watch(limits.wait.critical)
        rig.watch_until(lambda rig=rig: rig.world.succeeded_at)
        scenario.play(rig)
        rig.watch(limits.wait.critical + 6 * limits.poll)

        alerts = replay(rig._stored, limits).alerts
        times = [at.timestamp() for a in alerts for at in (a.opened_at, a.resolved_at) if at]
        assert times == live_events((now, of_queue(v, limits)) for now, v in rig.verdicts)
        assert alerts or not scenario.causes
        assert not any(alert.approximate for alert in alerts)

        tight = Limit(limits.wait.warn / 5, limits.wait.warn)
        for samples in (rig._stored, rolled_up(rig._stored, 12 * limits.poll)):
            for other in (limits, replace(limits, wait=tight, run=tight, retry=tight)):
                assert replay(samples, other) == replay(samples, other, skip=False)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"overdue_s": 400.0}, "scheduler_stalled"),
        ({"canary": Canary("waiting", due_at=1.0)}, "canary_failing"),
        ({"retrying": figure(1, 400)}, "late"),
    ],
)
def test_what_the_simulation_never_causes_is_not_skipped(state, cause):
    samples = polls(30, step=5)
    samples[10:] = [replace(sample, **state) for sample in samples[10:]]
    (alert,) = replay(samples, Limits(retry=Limit(60, 300))).alerts
    assert (alert.cause, alert.status, alert.resolved_at) == (cause, "critical", None)


def short_story(kind, minutes):
    """Something that begins and ends within the five minutes from 09:00."""
    days = Days(0.4, [fault(kind, 0, 9.01, minutes)], entries=TIGHT, poll=10)
    live = live_events(list(days.polls()))
    return live, rolled_up(days.samples, 300), days.limits


def test_a_stall_inside_one_roll_up_is_not_lost():
    live, samples, limits = short_story("stall", 3)
    assert len(live) == 2
    assert all(sample.pending.oldest_s < 60 for sample in samples)
    (alert,) = replay(samples, limits).alerts
    assert (alert.cause, alert.approximate) == ("late", True)
    assert abs(alert.opened_at.timestamp() - live[0].expected) <= 300


def test_a_burst_that_drained_inside_one_roll_up_stays_quiet():
    live, samples, limits = short_story("burst", 1)
    assert live == []
    assert max(sample.highest_wait_s for sample in samples) > 90
    assert replay(samples, limits).alerts == []


@pytest.mark.parametrize(("peak", "alerts"), [(61.0, 0), (90.0, 1)])
@pytest.mark.parametrize("key", ["peak_wait_s", "peak_run_s"])
def test_a_peak_must_have_outlasted_the_hold(key, peak, alerts):
    samples = polls(20)
    samples[10] = replace(samples[10], **{key: peak})
    limits = Limits(wait=Limit(60, 600), run=Limit(60, 600))
    assert len(replay(samples, limits).alerts) == alerts


def test_an_alert_in_a_drill_is_marked_and_slowness_on_defaults_is_not_sent():
    samples = polls(40, waits={10: 200, 30: 200})
    drill = Phase(samples[10].at - 100, samples[10].at - 50, "stalled", drill=True)
    alerts = replay(samples, Limits(), [drill]).alerts
    assert [(alert.drill, alert.sent) for alert in alerts] == [(True, False), (False, False)]
    after_its_poll = Phase(samples[10].at + 0.1, samples[10].at + 50, "stalled", drill=True)
    assert replay(samples, Limits(), [after_its_poll]).alerts[0].drill
