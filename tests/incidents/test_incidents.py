from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

import headway.monitor.service  # noqa: F401  (it declares every table)
from headway.crons.messages import Finish, Start
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.model.incidents import AckRequest, Counts, SilenceRequest
from headway.model.readings import QueueReading, Reading
from headway.model.status import SourceStatus, Verdicts
from headway.monitor.watch import engine_for
from headway.sources.rabbitmq.layout import Family
from headway.sources.rabbitmq.listing import Row
from headway.sources.rabbitmq.queue import RabbitQueue
from headway.store.incidents import outbox as incident_outbox
from headway.store.incidents import tables as incident_tables
from headway.store.incidents.views import IncidentQuery
from tests.incidents.bench import CALM, LIMITS, MAIL_API, STALLED, finding, on_both_stores, verdict
from tests.support.processes import free_port


def moment(instant):
    return datetime.fromtimestamp(instant, UTC)


@on_both_stores
def test_a_change_updates_the_one_incident(bench):
    bench.poll(3, mail=finding("stalled", "warning"))
    bench.poll(2, mail=STALLED)
    bench.poll(2, mail=MAIL_API)
    assert bench.actions.counts() == Counts(1, 0, 0)
    assert bench.actions.note("shop/mail", "quarantine", "Moved job\0 7.", bench.now)
    bench.poll(CALM, mail=None)
    assert bench.told() == [
        "opened shop/mail warning stalled",
        "changed shop/mail critical stalled",
        "changed shop/mail critical dependency",
        "resolved shop/mail ok dependency",
    ]
    [incident] = bench.incidents()
    assert (incident.state, incident.subject) == ("resolved", "mail-api")
    kinds = [entry.kind for entry in bench.detail().timeline]
    assert kinds == ["opened", "changed", "changed", "quarantine", "resolved"]
    assert not bench.actions.note("shop/mail", "note", "Too late.", bench.now)


def test_an_incident_and_its_message_are_written_together(bench):
    with bench.store.write() as db:
        db.exec_driver_sql(
            "CREATE TRIGGER t BEFORE INSERT ON alert_outbox BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
    with pytest.raises(Exception, match="full"):
        bench.poll(2, mail=STALLED)
    assert bench.incidents() == []
    with bench.store.write() as db:
        db.exec_driver_sql("DROP TRIGGER t")
    bench.poll(mail=STALLED)
    assert bench.events() == ["opened"]


def test_a_quiet_finding_is_recorded_but_hides_nothing(bench):
    bench.start(limits="")
    bench.poll(16, mail=finding("late", "warning", quiet=True))
    assert (bench.incidents()[0].withheld, bench.told()) == ("default_limits", [])
    bench.poll(3, mail=[finding("poison", "warning", "7"), finding("late", "warning", quiet=True)])
    assert bench.told() == ["opened shop/mail warning poison"]
    assert len(bench.incidents()) == 1


def test_observe_sends_nothing_until_the_mode_is_changed(bench):
    bench.start('[queues."*"]\nmode = "observe"')
    bench.crons.ledger.finish("backup", "1", Finish("failed"), bench.now)
    bench.poll(3, mail=STALLED)
    bench.unreadable(4, "mail")
    assert [each.withheld for each in bench.incidents()] == ["observe"] * 3
    assert "would have alerted" in bench.timeline("would_alert", 2)[0]
    assert bench.receiver.tried == []
    bench.start('[queues."*"]\nmode = "observe"\n[queues."cron/*"]\nmode = "alert"')
    bench.unreadable(1, "mail")
    assert bench.told() == ["opened cron/backup critical failed"]


def test_a_source_alerts_if_any_of_its_queues_does(bench):
    bench.start('[queues."*"]\nmode = "observe"\n[queues."shop/sms"]\nmode = "alert"')
    bench.unreadable(4)
    assert bench.told() == ["opened shop/* unknown unreadable"]


def test_an_unreadable_source_is_one_incident_and_pages_once_it_lasts(bench):
    pager = f'[alerts.pager]\nkind = "webhook"\nurl = "{bench.receiver.url}/pager"\n'
    more = pager + 'level = "critical"\nqueues = ["shop/sms"]'
    bench.start(more)
    bench.poll(2, mail=STALLED, sms=None, push=None)
    bench.unreadable(5, "mail", "sms", "push")
    assert bench.told("/pager") == []
    bench.unreadable(5, "mail", "sms", "push")
    bench.start(more)
    bench.unreadable(CALM, "mail", "sms", "push")
    assert [each.target for each in bench.incidents(state="open")] == ["shop/*", "shop/mail"]
    bench.poll(CALM, mail=STALLED, sms=None, push=None)
    source = ["opened shop/* unknown unreadable", "resolved shop/* ok unreadable"]
    assert bench.told() == ["opened shop/mail critical stalled", *source]
    assert bench.told("/pager") == source


@on_both_stores
def test_a_restart_of_the_monitor_resolves_and_repeats_nothing(bench):
    bench.poll(2, mail=STALLED)
    bench.now += 3600
    bench.start()
    bench.feed(CALM)  # The source has not answered yet.
    bench.poll(6, mail=None)  # A young window shows no fault.
    bench.poll(CALM, mail=STALLED)
    assert bench.events() == ["opened"]
    assert [each.state for each in bench.incidents()] == ["open"]


def test_what_is_no_longer_watched_is_closed(bench):
    bench.start('[crons.backup]\nevery = "1d"')
    bench.crons.ledger.finish("backup", "1", Finish("failed"), bench.now)
    bench.poll(2, mail=STALLED, sms=STALLED)
    bench.poll(2 * CALM, mail=STALLED)
    assert bench.told()[3:] == ["resolved shop/sms ok stalled"]
    bench.start(source="", limits="")
    bench.feed()
    assert bench.incidents(state="open") == []
    assert all("no longer watches" in body["summary"] for body in bench.bodies()[3:])
    assert bench.events().count("resolved") == 3


def test_a_source_at_a_bare_url_that_is_down_after_a_restart_keeps_its_incidents(bench):
    options = {"source": "", "urls": ["sqlite:///jobs.db"], "limits": LIMITS.replace("shop/", "")}
    bench.start(**options)
    bench.poll(2, mail=STALLED)
    bench.start(**options)
    bench.unreadable(2 * CALM, source="sqlite")
    bench.poll(2 * CALM, mail=STALLED)
    assert [each.target for each in bench.incidents(state="open")] == ["shop/mail"]
    assert bench.events() == ["opened", "opened", "resolved"]


@on_both_stores
def test_a_cron_failure_is_told_even_if_the_next_run_has_succeeded(bench):
    ledger = bench.crons.ledger
    ledger.finish("backup", "1", Finish("failed", 2), bench.now + 0.1)
    ledger.finish("backup", "2", Finish("succeeded"), bench.now + 0.2)
    bench.feed(2)
    bench.start()
    bench.feed(2)
    assert bench.told() == ["opened cron/backup critical failed", "resolved cron/backup ok failed"]
    assert "exit status 2" in bench.bodies()[0]["summary"]


def test_a_cron_incident_stays_open_between_polls(bench):
    bench.crons.ledger.finish("backup", "1", Finish("failed"), bench.now)
    bench.feed()
    bench.alerting.weigh(bench.now + 0.1)
    assert [each.state for each in bench.incidents()] == ["open"]


def test_crons_whose_heartbeats_cannot_be_read_are_one_incident(bench):
    redis = f"redis://127.0.0.1:{free_port()}/0"
    for name in ("a", "b"):
        bench.crons.ledger.start(name, Start(name), bench.now)
    bench.start(redis=redis)
    bench.now += 100
    bench.feed(2)
    assert bench.told() == ["opened cron/* unknown unreadable"]


def test_a_cron_opens_without_a_hold_but_not_for_what_it_tolerates(bench):
    bench.start("[crons.backup]\ntolerate = 1")
    for run, (state, events) in enumerate(
        [("failed succeeded", []), ("failed", []), ("failed", ["opened"]), ("failed", ["opened"])]
    ):
        for i, each in enumerate(state.split(), 1):
            bench.crons.ledger.finish("backup", f"{run}-{i}", Finish(each), bench.now + i / 10)
        bench.feed()
        assert bench.events() == events


@on_both_stores
def test_an_acknowledgement_stops_reminders_until_it_worsens(bench):
    warning = finding("stalled", "warning")
    bench.start(ops='remind = "5s"')
    bench.poll(8, mail=warning)
    assert [body["reminder"] for body in bench.bodies()] == [False, True]
    assert bench.actions.acknowledge(1, AckRequest(by="ana", reason="on it"), bench.now)
    bench.poll(CALM, mail=warning)
    assert (len(bench.told()), bench.timeline("acknowledged")) == (
        2,
        ["Acknowledged by ana: on it"],
    )
    bench.poll(mail=STALLED)
    assert (len(bench.told()), bench.detail().acknowledged_at) == (3, None)
    bench.actions.acknowledge(1, AckRequest("8s"), bench.now)
    bench.poll(7, mail=STALLED)
    assert len(bench.told()) == 3
    bench.poll(mail=STALLED)
    assert bench.bodies()[3]["reminder"]


def test_a_job_that_dies_just_after_an_acknowledgement_is_news(bench):
    bench.poll(3, mail=finding("dead_jobs", "warning", "1"))
    bench.poll(3, mail=finding("dead_jobs", "warning", "2"))
    bench.actions.acknowledge(1, AckRequest(), bench.now)
    bench.poll(3, mail=finding("dead_jobs", "warning", "3"))
    assert [body["subject"] for body in bench.bodies()] == ["1", "3"]


@on_both_stores
def test_a_silence_set_ahead_holds_alerts_back_until_it_ends(bench):
    request = SilenceRequest("20s", target="shop/*", starts_at=moment(bench.now + 3))
    bench.actions.silence(request, bench.now)
    bench.poll(2, early=STALLED, brief=None, mail=None)
    bench.poll(3, early=MAIL_API, brief=STALLED, mail=STALLED)
    bench.poll(CALM, early=None, brief=None, mail=STALLED)
    assert bench.told() == ["opened shop/early critical stalled", "resolved shop/early ok stalled"]
    assert bench.incidents(state="open")[0].silenced_until is not None
    bench.poll(6, early=None, brief=None, mail=STALLED)
    assert bench.told()[2:] == ["opened shop/mail critical stalled"]


def test_a_silence_that_ends_just_after_the_recovery_wakes_nobody(bench):
    bench.actions.silence(SilenceRequest("8s", target="*"), bench.now)
    bench.poll(5, mail=STALLED)
    bench.poll(CALM, mail=None)
    assert (len(bench.incidents()), bench.told()) == (1, [])


def test_ending_a_silence_alerts_again(bench):
    odd = {"m[a]il": STALLED, "mail": None}
    bench.poll(2, **odd)
    silence = bench.actions.silence(SilenceRequest("1h"), bench.now, "shop/m[a]il")
    bench.poll(2, **odd | {"mail": STALLED})
    assert bench.told()[1:] == ["opened shop/mail critical stalled"]
    bench.actions.end_silence(silence.id, bench.now)
    bench.poll(2, **odd | {"mail": STALLED})
    assert bench.told()[2:] == ["changed shop/m[a]il critical stalled"]
    assert [entry.kind for entry in bench.detail().timeline] == ["opened", "silenced", "unsilenced"]


@on_both_stores
def test_incidents_are_paged_and_filtered(bench):
    bench.poll(2, a=STALLED, b=STALLED, c=None)
    bench.poll(CALM, a=None, b=STALLED, c=None)
    between = moment(bench.now)
    bench.poll(2, a=STALLED, b=STALLED, c=None)

    def ids(**query):
        return [each.id for each in bench.incidents(**query)]

    assert bench.actions.page(IncidentQuery(limit=2), bench.now).next_before == 2
    assert bench.actions.page(IncidentQuery(limit=3), bench.now).next_before is None
    assert (ids(), ids(before=2), ids(target="shop/a")) == ([3, 2, 1], [1], [3, 1])
    assert (ids(since=between), ids(until=between), ids(state="resolved")) == ([3, 2], [2, 1], [1])


@on_both_stores
def test_pruning_keeps_what_is_open(bench):
    bench.poll(2, a=STALLED, b=STALLED)
    bench.poll(CALM, a=STALLED, b=None)
    bench.actions.prune(bench.now + 89 * 86400)
    assert len(bench.incidents()) == 2
    bench.now += 91 * 86400
    bench.actions.prune(bench.now)
    with bench.store.read() as db:
        for table in (incident_tables.incidents, incident_tables.entries, incident_tables.outbox):
            assert db.scalar(sa.select(sa.func.count()).select_from(table)) == 1
        assert len(incident_outbox.open_threads(db)["ops"]) == 1
    bench.poll(CALM, a=None, b=STALLED)
    assert [(b["event"], b["incident_id"]) for b in bench.bodies()[3:]] == [
        ("opened", 3),
        ("resolved", 1),
    ]


@on_both_stores
def test_a_name_with_a_nul_is_still_one_incident(bench):
    queues = (verdict("shop/a\0b", finding("failing", subject="x\0y")),)
    bench.feed(2 * CALM, Verdicts(SourceStatus("shop", "sql", "ok"), queues, 0))
    assert bench.told() == ["opened shop/a\ufffdb critical failing"]


def test_a_queue_whose_rabbitmq_node_is_down_is_unknown_and_told(bench):
    engine, rows = (
        engine_for(bench.config, ProcessRegistry((), 0)),
        {"mail": Row("mail", state="down")},
    )
    down = RabbitQueue("mail", 10).read(Family("mail"), rows, False, True, bench.now)
    read = SourceRead("shop", bench.now, Reading((down, QueueReading("sms"))))
    bench.feed(CALM, *engine.step(Inputs([read]), bench.now).verdicts)
    assert bench.told() == ["opened shop/mail unknown unreadable"]
    bench.poll(CALM, mail=None)
    assert bench.events()[-1] == "resolved"
