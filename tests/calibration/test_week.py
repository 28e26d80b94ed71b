"""Simulated days, through the real tracker, incidents, roll-ups and calibration."""

import tomllib

import pytest
from msgspec.structs import replace

from headway.calibration.calibrator import Calibrator
from headway.config.load import load_config
from headway.config.queues import LimitSettings, QueueSettings
from headway.incidents.actions import IncidentActions
from headway.store.incidents.views import IncidentQuery
from tests.calibration.week import HOUR, ID, Days, fault

pytestmark = pytest.mark.slow

ABSURD = LimitSettings(warn=3 * HOUR, critical=4 * HOUR)


def calibrate(store, days, config=None):
    work = Calibrator(store, config or days.config, days.end + 1)
    return work.document([work.calibrate(target) for target in work.targets()])


def recorded(store, days):
    return IncidentActions(store).page(IncidentQuery(), days.end).incidents


def assert_one_alert_each(alerts, faults):
    assert len(alerts) == len(faults), alerts
    for alert, planted in zip(alerts, faults, strict=True):
        assert planted.since < alert.opened_at.timestamp() < planted.until + 600
        assert alert.sent and alert.resolved_at


def test_on_default_limits_the_daily_peak_is_usual_and_only_the_faults_alert(store, tmp_path):
    faults = [fault("stall", 1, 15, 25), fault("dependency", 5, 10, 20)]
    days = Days(7, faults, view="celery+sdk").record(store)
    peaks = [each for each in recorded(store, days) if each.opened_at.hour == 12]
    assert 2 <= len(peaks) < 7, "the peak is shown until it has been learned"

    document = calibrate(store, days)
    (queue,) = document.queues
    assert queue.peak_hour_utc == 12
    assert [each.reason for each in queue.left_out] == ["incident", "failures"]
    assert sum((each.until - each.since).total_seconds() for each in queue.left_out) < 1.5 * HOUR
    highest = queue.peak_hour.oldest_pending.max_s
    assert 200 < highest < queue.suggested["wait"].warn_s < 1.6 * highest
    assert queue.suggested["wait"].critical_is == "guess"
    assert_one_alert_each([each for each in queue.replays["present"].alerts if each.sent], faults)
    alerts = queue.replays["suggested"].alerts
    assert_one_alert_each(alerts, faults)
    assert [(a.cause, a.subject) for a in alerts] == [("stalled", None), ("dependency", "mail-api")]

    # Once pasted, the suggestion is what is in force, and stays what is suggested.
    (tmp_path / "pasted.toml").write_text(document.toml)
    config = replace(days.config, queues=load_config(tmp_path / "pasted.toml").queues)
    (again,) = calibrate(store, days, config).queues
    assert again.replays["present"] == queue.replays["suggested"]
    assert again.suggested["wait"] == replace(queue.suggested["wait"], critical_is="yours")


def test_faults_that_absurd_limits_slept_through_do_not_become_usual(store):
    faults = [fault("slowdown", 2, 14, 90), fault("stall", 6, 3, 30)]
    entries = {"*": QueueSettings(wait=ABSURD, run=ABSURD)}
    days = Days(7, faults, entries=entries, poll=30, seed=2).record(store)
    assert recorded(store, days) == []

    document = calibrate(store, days)
    (queue,) = document.queues
    assert [each.reason for each in queue.left_out] == ["one_off", "standstill"]
    assert queue.replays["present"].alerts == []
    assert_one_alert_each(queue.replays["suggested"].alerts, faults)
    assert tomllib.loads(document.toml)["queues"][ID]["wait"]["critical"] == "4h"


def test_a_single_day_tells_a_stall_from_the_peak_by_its_cause(store):
    faults = [fault("stall", 0, 16, 20)]
    days = Days(1.05, faults, entries={"*": QueueSettings(wait=ABSURD)}).record(store)
    (queue,) = calibrate(store, days).queues
    assert queue.needs is None
    assert 200 < queue.suggested["wait"].warn_s <= 600
    assert_one_alert_each(queue.replays["suggested"].alerts, faults)
    assert "Calibrate again" in queue.notes[0]
