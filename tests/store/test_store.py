import pkgutil
from contextlib import closing
from importlib import import_module

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace

import headway.store
from headway.engine.observe.registry import ProcessRegistry
from headway.model.figures import EMPTY, figure, histogram
from headway.model.reports import Envelope, Report, Tally
from headway.model.samples import Facts, Flow, Sample
from headway.model.settings import UnusableInput
from headway.store.database import Store, metadata
from headway.store.queues.history import History
from headway.store.queues.inbox import Inbox
from tests.support.history import DAY, HOUR, add_polls, add_samples

T0 = 1_800_000_000.0


@pytest.fixture
def store(store_url):
    with closing(Store(store_url)) as store:
        yield store


def test_the_migrations_give_the_declared_schema(store):
    for module in pkgutil.walk_packages(headway.store.__path__, "headway.store."):
        import_module(module.name)
    with store.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "headway_version"})
        assert compare_metadata(context, metadata) == []


def test_a_store_from_a_newer_release_is_refused_untouched(store, store_url):
    with store.write() as connection:
        connection.execute(sa.text("UPDATE headway_version SET version_num = '9999'"))
    with pytest.raises(UnusableInput, match="has format 9999"):
        Store(store_url)
    with store.read() as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM headway_version")) == "9999"


@pytest.mark.parametrize("content", [None, b"a letter, not a database" * 100])
def test_a_store_that_cannot_be_opened_is_named(tmp_path, content):
    path = tmp_path / ("store.db" if content else "missing/store.db")
    if content:
        path.write_bytes(content)
    with pytest.raises(UnusableInput, match="cannot use the store sqlite:///"):
        Store(f"sqlite:///{path}")
    assert content is None or path.read_bytes() == content


def busy(at, span, oldest_s=0.3):
    jobs = round(2 * span)
    spread = [0.02 * 1.3**n for n in range(12)]
    flow = Flow(jobs, jobs, jobs, waits=histogram(spread), runs=histogram(spread))
    facts = Facts(
        T0, 0, True, started_at=at, succeeded_at=at, dependency_passed_at={"mail-api": at}
    )
    states = figure(3, oldest_s), figure(4, 0.2), EMPTY, EMPTY, EMPTY
    return Sample(at, span, *states, None, oldest_s, 3, flow, 2, slots=8, facts=facts)


def test_roll_ups_keep_every_job_and_every_peak(store):
    history = History(store)
    for second in range(30, 4 * HOUR + 1, 30):
        add_samples(history, {"shop/mail": busy(T0 + second, 30, 99 if second == 990 else 0.3)})
        if second % 1200 == 0:
            history.roll_up(T0 + second)
    for step in (0, 60, 1800):
        samples = history.read("shop/mail", T0, T0 + 5 * HOUR, step)
        assert sum(sample.flow.completions for sample in samples) == 2 * 4 * HOUR
        assert max(sample.highest_wait_s for sample in samples) == 99
        assert [sample.at for sample in samples] == sorted({sample.at for sample in samples})
    finest = history.read("shop/mail", T0, T0 + 5 * HOUR)
    assert (finest[1].span, finest[-1].span) == (60, 30), "single polls are kept for two hours"
    assert history.read("shop/other", T0, T0 + DAY) == []


@pytest.mark.slow
def test_history_stops_growing_after_a_month(tmp_path):
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store:
        history, counts = History(store), {}
        for step in range(1, 34 * 96 + 1):
            add_samples(history, {"shop/mail": busy(T0 + step * 900, 900)})
            if step % 96 == 0:
                history.roll_up(T0 + step * 900)
                counts[step // 96] = len(history.read("shop/mail", 0, T0 + 40 * DAY))
        assert counts[34] == counts[32] > counts[29]
        oldest = history.read("shop/mail", 0, T0 + 40 * DAY)[0]
        assert 30 * DAY < T0 + 34 * DAY - oldest.at <= 32 * DAY


def test_polls_that_repeat_are_read_back_whole_from_any_instant(store):
    history, idle = History(store), Sample(0, 5, EMPTY, facts=Facts(T0, succeeded_at=T0 - 9))
    polls = [busy(T0 + at, 5) if at == 90 else replace(idle, at=T0 + at) for at in range(0, 200, 5)]
    ids = [f"shop/q{number}" for number in range(70)]
    add_polls(history, (dict.fromkeys(ids, each) for each in polls))
    for queue_id in (ids[0], ids[-1]):
        assert history.read(queue_id, T0 - 1, T0 + 200) == polls
        assert history.read(queue_id, T0 + 77, T0 + 130) == polls[16:26]
    rows = history.rows(dict.fromkeys(ids, replace(idle, at=T0 + 200)))
    whole = History(store).rows(dict.fromkeys(ids, replace(idle, at=T0 + 200)))
    assert [len(row["body"]) for row in rows] < [len(row["body"]) for row in whole]


def test_each_new_leader_goes_on_rolling_up_with_no_job_lost_or_doubled(store):
    for start in range(0, 3 * HOUR, 1700):
        history = History(store)
        times = range(start + 20, start + 1701, 20)
        # One queue is read only at first, and another only later.
        ids = ["shop/mail", "shop/early" if start < HOUR else "shop/late"]
        add_polls(history, (dict.fromkeys(ids, busy(T0 + at, 20)) for at in times))
        history.roll_up(T0 + times[-1])
        history.roll_up(T0 + times[-1] + 10)
    for step in (0, 60, 300, 1800):
        done = {
            name: sum(s.flow.completions for s in history.read(f"shop/{name}", 0, T0 + DAY, step))
            for name in ("mail", "early", "late")
        }
        assert done == {"mail": 2 * 7 * 1700, "early": 2 * 3 * 1700, "late": 2 * 4 * 1700}
    assert history.watched_after(T0 + 2 * HOUR) == ["shop/late", "shop/mail"]


def test_a_resent_report_is_counted_once_even_across_a_restart(store):
    inbox = Inbox(store)

    def send(*numbers):
        tally = {"mail": Tally(started=1, succeeded=1)}
        inbox.put(
            [(Envelope(5, [Report("p", n, 4, 5, worker="w", queues=tally) for n in numbers]), T0)]
        )

    def count(roster):
        waiting = inbox.waiting()
        with store.write() as db:
            inbox.settle(db, waiting, roster.take(waiting.reports, T0), [])
        return len(roster.by_queue(roster.addresses())["mail"].counted)

    roster = ProcessRegistry((), T0)
    send(0, 1)
    send(1, 0)
    assert count(roster) == 2
    send(1, 2)
    assert count(roster) == 1
    send(2, 3)
    assert count(ProcessRegistry(inbox.processes(), T0)) == 1
    assert inbox.waiting().reports == []
