"""Verdicts are kept until something changes. `Bench.status` also checks each against a new one."""

import pytest

from headway.crons import ages, board, sweep
from headway.crons.agenda import Agenda
from headway.crons.board import Board
from headway.crons.ledger import Ledger
from headway.crons.messages import Beat, Finish, Start
from headway.crons.settings import CronSettings
from headway.model.cron_status import CronStatus
from headway.store.crons import changes, survey, tables
from headway.store.crons.records import CronRecords
from headway.store.database import StoreError
from tests.crons.harness import at

NOW = at("2027-01-04T02:10:00Z")
NAMES = [f"c{number}" for number in range(9)]


@pytest.fixture
def ledger(store, monkeypatch):
    monkeypatch.setattr(survey, "BATCH", 4)
    made = Ledger(store, {name: CronSettings(schedule="0 * * * *") for name in NAMES})
    made.longest_gap = 1e9
    made.pulse(NOW - 3000, interrupted=True)
    sweep.sweep(made, NOW - 300)
    for name in NAMES:
        made.finish(name, "1", Finish("succeeded"), NOW - 600)
    return made


@pytest.fixture
def judged(monkeypatch):
    """Gives the names that have been judged since it was last asked."""
    names, draft = [], board.draft_over_hosts
    monkeypatch.setattr(board, "draft_over_hosts", lambda *a: names.append(a[1].name) or draft(*a))

    def take():
        taken, names[:] = sorted(names), []
        return taken

    return take


def test_only_the_crons_that_have_changed_or_are_running_are_judged(ledger, judged):
    server = Board(ledger)
    server.statuses(NOW)
    assert judged() == NAMES
    summaries = {cron.summary for cron in server.statuses(NOW + 600)}
    assert (summaries, judged()) == ({"The last run succeeded 20 min ago."}, [])

    ledger.start("c3", Start("2"), NOW + 601)
    assert [cron.name for cron in server.statuses(NOW + 601) if cron.running] == ["c3"]
    ledger.beat("c3", "2", Beat(progress="half"), NOW + 602)
    assert server.statuses(NOW + 602)[3].progress == "half"
    ledger.finish("c3", "2", Finish("failed"), NOW + 603)
    assert server.statuses(NOW + 603)[3].cause == "failed"
    assert server.statuses(NOW + 900)[3].summary.startswith("A run failed 5 min ago")
    assert judged() == ["c3"] * 3


def test_a_change_that_one_caller_did_not_ask_about_is_kept_for_the_next(ledger, judged):
    server = Board(ledger)
    server.statuses(NOW), judged()
    ledger.finish("new", "1", Finish("failed"), NOW)
    assert [cron.name for cron in server.statuses(NOW, {"c1", "none"})] == ["c1"]
    assert judged() == []
    assert server.statuses(NOW)[-1].cause == "failed"


def test_the_clock_moves_the_next_run_and_the_sweep_shows_a_missed_one(ledger):
    server, agenda = Board(ledger), Agenda()
    for seconds, hour, cause in ((2999, 3, None), (3000, 4, None), (3061, 4, "missed")):
        sweep.sweep(ledger, NOW + seconds, agenda)
        found = {(cron.next_at.hour, cron.cause) for cron in server.statuses(NOW + seconds)}
        assert found == {(hour, cause)}
    assert {cron.next_at.hour for cron in server.statuses(NOW)} == {3}, "the clock was set back"


def test_a_sweep_reads_and_weighs_only_the_crons_that_have_changed(ledger, monkeypatch):
    agenda, weighed, deadline = Agenda(), [], sweep._deadline
    sweep.sweep(ledger, NOW, agenda)
    monkeypatch.setattr(sweep, "_deadline", lambda *a: weighed.append(a[1].name) or deadline(*a))
    ledger.finish("c5", "2", Finish("succeeded"), NOW)
    assert sweep.sweep(ledger, NOW + 40, agenda) == NOW + 3060
    assert weighed == ["c5"]


def test_heartbeats_leave_no_notes(ledger, store):
    ledger.start("c1", Start("2"), NOW)
    with store.read() as db:
        _, position = changes.since(db, None)
    ledger.beat("c1", "2", Beat(), NOW + 1)
    with store.read() as db:
        assert changes.since(db, position)[0] == set()


def test_a_server_that_has_missed_trimmed_notes_judges_all_again(ledger, judged, monkeypatch):
    monkeypatch.setattr(changes, "KEPT", 2)
    behind, abreast = Board(ledger), Board(ledger)
    behind.statuses(NOW)
    for name in NAMES[:5]:
        ledger.finish(name, "2", Finish("failed"), NOW)
    expected = abreast.statuses(NOW)
    changes.trim(ledger.store), judged()
    with ledger.store.read() as db:
        assert len(db.execute(tables.changes.select()).all()) == 3
    assert (abreast.statuses(NOW), judged()) == (expected, [])
    assert (behind.statuses(NOW), judged()) == (expected, NAMES)
    assert (behind.statuses(NOW), judged()) == (expected, [])


@pytest.mark.parametrize("shared_store", ["postgres"], indirect=True)
def test_a_change_that_is_committed_after_a_later_one_is_not_missed(ledger, store):
    server = Board(ledger)
    server.statuses(NOW)
    with store.write() as db:
        records = CronRecords(store, db)
        records.drop(records.run("c1", "1"))
        ledger.finish("c2", "2", Finish("failed"), NOW)
        assert [cron.last_state for cron in server.statuses(NOW)[1:3]] == ["succeeded", "failed"]
    assert server.statuses(NOW)[1].summary == "No run yet."


def test_no_kept_verdict_is_served_while_the_store_cannot_be_read(ledger, monkeypatch):
    server = Board(ledger)
    server.statuses(NOW)

    def refuse():
        raise StoreError("gone")

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(ledger.store, "read", refuse)
        server.statuses(NOW)


def test_an_age_is_worded_again_before_its_words_change():
    draft = CronStatus(name="c", status="ok", summary=f"It ran {ages.ago(NOW)}.")
    status, until = ages.fill(draft, NOW)
    for age in (0.5, *range(1, 9000, 7), *range(9000, 300_000, 29 * 11)):
        exact = ages.fill(draft, NOW + age)
        status, until = exact if NOW + age >= until else (status, until)
        assert status == exact[0]
        assert ages.fill(draft, max(NOW + age, until - 0.01))[0] == status
    assert status.summary == "It ran 3.5 days ago."
