"""The replay against what the live monitor did, poll by poll and in roll-ups."""

from itertools import groupby

import pytest
from msgspec.structs import replace

from headway.calibration.records import Phase
from headway.calibration.replay import replay
from headway.config.queues import LimitSettings, QueueSettings
from headway.incidents.rules import TargetState, advance
from headway.model.canary import Canary
from headway.model.figures import figure
from headway.model.limits import Limit, Limits
from headway.model.samples import merge
from tests.calibration.made import polls
from tests.calibration.week import Days, fault
from tests.yardstick.faults import FAULTS
from tests.yardstick.trial import Trial
from tests.yardstick.views import VIEWS

TIGHT = {"*": QueueSettings(wait=LimitSettings(warn=60, critical=600))}


def rolled_up(samples, step):
    return [merge(list(group)) for _, group in groupby(samples, key=lambda s: s.at // step)]


def live_events(readings):
    case, events = TargetState(), []
    for now, reading in readings:
        case, event = advance(case, reading, now)
        events += [pytest.approx(now, abs=1e-3)] if event in ("opened", "resolved") else []
    return events


@pytest.mark.slow
@pytest.mark.parametrize("view", VIEWS)
def test_polls_replay_as_they_ran_live(view):
    trial = Trial("steady", view, 1)
    trial.watch(10 * 60)
    FAULTS["hanging_jobs"].lay(trial.world, 0)
    trial.watch(20 * 60)
    monitor = trial.monitor
    [opened] = [message for message in monitor.messages if message.event == "opened"]

    [alert] = replay(monitor.stored, monitor.limits).alerts
    assert alert.opened_at.timestamp() == pytest.approx(opened.at, abs=1e-3)
    assert (alert.status, alert.cause) == ("critical", monitor.messages[-1].cause)
    assert alert.sent and not alert.approximate


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"overdue_s": 400.0}, "scheduler_stalled"),
        ({"canary": Canary("waiting", due_at=1.0)}, "canary_failing"),
        ({"retrying": figure(1, 400)}, "late"),
    ],
)
def test_what_the_simulation_never_causes_is_replayed_too(state, cause):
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


def test_an_alert_in_a_drill_is_marked_and_a_short_wait_on_defaults_is_not_sent():
    samples = polls(40, waits={10: 100, 30: 200})
    drill = Phase(samples[10].at - 100, samples[10].at - 50, "stalled", drill=True)
    alerts = replay(samples, Limits(), [drill]).alerts
    assert [(alert.drill, alert.sent) for alert in alerts] == [(True, False), (False, False)]
    after_its_poll = Phase(samples[10].at + 0.1, samples[10].at + 50, "stalled", drill=True)
    assert replay(samples, Limits(), [after_its_poll]).alerts[0].drill
