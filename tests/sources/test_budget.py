"""What a poll of any source may cost: 8 MB, and 5% of one of the server's cores."""

import base64
import os
from contextlib import closing
from queue import SimpleQueue

import pytest

from headway.monitor import pollers
from headway.sources import Unreadable, discover, load
from headway.sources.redis import search
from headway.sources.sql import slices
from tests.sources.drivers import moment
from tests.sources.systems import SYSTEMS
from tests.support.relay import Relay

pytestmark = [pytest.mark.slow, pytest.mark.cpu_bound]

MB = 1_000_000
ON_REDIS = ["celery", "rq", "dramatiq", "bull", "bullmq", "sidekiq", "streams"]
WITH_SERVERS = pytest.mark.parametrize(
    "app", ["celery", "rq", "postgres", "mariadb", *SYSTEMS], indirect=True
)


def text_of(size):
    """That does not compress."""
    return base64.b64encode(os.urandom(size * 3 // 4)).decode()


class Counted:
    """Reads with the least privilege, and notes the most bytes that any poll has moved."""

    def __init__(self, app, request, delay=0.0):
        self._relay, self.most = Relay(app.server.port, delay), 0
        request.addfinalizer(self._relay.close)
        self.url = self._relay.url(app.settings().url)
        self.watch = app.watch(url=self.url)

    def __call__(self, read=None, **options):
        self._relay.passed = 0
        result = (read or self.watch.all)(**options)
        self.most = max(self.most, self._relay.passed)
        return result


def assert_honest(figure, count):
    if figure.count_is == "exact":
        assert figure.count == count
    elif figure.count_is == "at_least":
        assert figure.count <= count


@WITH_SERVERS
def test_large_messages_among_small_ones_in_every_state_and_many_queues(app, request):
    small, large, others = app.argument, text_of(MB), [f"other{n}" for n in range(9)]
    app.enqueue("small")
    app.enqueue("mail")
    counted = Counted(app, request)
    counted()
    app.argument = large
    for _ in range(9):
        if app.kind in ("celery", "dramatiq", "sidekiq"):  # The others keep a job's data apart.
            app.back_off("failing")
        elif hasattr(app, "bury"):
            app.bury("buried")
        app.enqueue("mail")
    for queue in others:
        app.enqueue(queue)
    for _ in range(9 if app.kind in ("celery", "dramatiq", "streams") else 0):
        app.enqueue("held")
        app.hold("held")
    app.argument = small
    app.enqueue("mail")
    assert counted(lambda: discover(counted.url, 20))
    aged = set()
    for _ in range(14):
        queues = counted(later=100)
        assert queues["small"].pending.count == 1
        assert queues["small"].pending.oldest_s is not None
        for name, count in {"mail": 11, **dict.fromkeys(others, 1)}.items():
            assert queues[name].pending.count == count
            assert queues[name].started_at is None
        if "failing" in queues:
            assert_honest(queues["failing"].retrying, 9)
        aged |= {name for name, queue in queues.items() if queue.pending.oldest_s is not None}
        if aged >= {"mail", *others}:
            break
    assert aged >= {"mail", *others}
    assert counted.most < 8 * MB


@pytest.mark.parametrize("app", ["celery", "dramatiq", "sidekiq", "streams"], indirect=True)
def test_a_message_larger_than_the_budget_comes_alone_and_hides_no_other_queue(app, request):
    app.enqueue("small")
    app.argument = text_of(9 * MB)
    app.enqueue("mail")
    app.enqueue("mail")
    counted = Counted(app, request)
    for _ in range(2):
        for queue in counted(later=100).values():
            assert queue.pending.oldest_s == pytest.approx(100, abs=30)
    # Celery wraps a message in base64.
    assert counted.most < 9.1 * MB * (4 / 3 if app.kind == "celery" else 1)


def test_large_held_messages_are_estimated_until_all_have_been_read(celery, request):
    celery.enqueue("mail")
    celery.hold("mail")
    celery.argument = text_of(MB)
    for _ in range(10):
        celery.back_off("reports")
    counted = Counted(celery, request)
    first = counted()
    assert (first["reports"].retrying.count, first["reports"].retrying.count_is) == (10, "estimate")
    assert (first["mail"].pending.count, len(first["mail"].held)) == (0, 1)
    assert "under 8 MB" in counted.watch.reading.notes[0]
    last = [counted() for _ in range(2)][-1]["reports"].retrying
    assert (last.count, last.count_is, counted.watch.reading.notes) == (10, "exact", ())


@pytest.mark.parametrize("app", ["postgres", "mariadb"], indirect=True)
def test_a_table_with_long_errors_and_names_and_a_burst_of_rows(app, request):
    app.run("CREATE INDEX waiting ON jobs (status, queue, run_at, enqueued_at)")
    counted = Counted(app, request)
    app.enqueue("queue0")
    app.complete("queue0")
    counted()
    times = {"enqueued_at": moment(-100), "started_at": moment(), "finished_at": moment()}
    row = {**times, "attempts": 1, "error": "é" * 500, "task": "é" * 200}
    app.insert([{**row, "queue": f"queue{n}", "status": "dead"} for n in range(250)])
    columns = "queue, attempts, error, task, enqueued_at, started_at, finished_at"
    for status, copies in (("pending", 40), ("done", 100)):
        numbers = " UNION ALL ".join(["SELECT 1"] * copies)
        app.run(
            f"INSERT INTO jobs (status, {columns}) SELECT '{status}', {columns} "
            f"FROM jobs, ({numbers}) copies WHERE status = 'dead'"
        )
    queues = counted()
    assert {(q.pending.count, q.pending.count_is, q.dead.count) for q in queues.values()} == {
        (40, "exact", 1)
    }
    assert queues["queue0"].completions is None
    assert counted.most < 8 * MB


@pytest.mark.parametrize("app", ["sqlite", "postgres", "mariadb", "procrastinate"], indirect=True)
def test_the_outermost_rows_of_a_queue_tell_no_lies(app, monkeypatch):
    monkeypatch.setattr(slices, "PAGE", 8)
    monkeypatch.setattr(slices, "BUDGET_BYTES", 0)
    for queue, delay in [("a", None)] * 3 + [("a", 3600)] * 3 + [("b", 50)] * 2 + [("b", 3600)]:
        app.enqueue(queue, delay)
    app.enqueue("c")
    queues = app.watch().all(later=100)
    a, b = queues["a"], queues["b"]
    assert (a.pending.count, a.pending.count_is, a.scheduled.count) == (3, "exact", 3)
    assert a.pending.oldest_s == pytest.approx(100, abs=30)
    assert_honest(b.pending, 2)
    assert b.pending.count + b.scheduled.count == 3


@pytest.mark.parametrize("app", ON_REDIS, indirect=True)
def test_a_likely_queue_is_found_at_once_among_any_number_of_keys(app, monkeypatch):
    monkeypatch.setattr(search, "STEP", 1)
    monkeypatch.setattr(search, "FIRST_STEPS", 1)
    app.redis.mset({f"session:{number}": "" for number in range(5000)})
    app.enqueue("emails")
    if app.kind == "dramatiq":
        app.hold("emails")
    assert list(app.watch().all()) == ["emails"]
    assert list(discover(app.settings().url, 20)) == [app.kind]


def meter_of(work_s, answered=True):
    meter = load.Meter()
    meter.known_s, meter.latencies = work_s, [0.0] * answered
    return meter


@pytest.mark.parametrize(
    "works", [[3.0], [0.3], [10.0, 0.0], [0.0] * 12 + [1.5], [0.04], [0.0, 0.6, 0.6]]
)
def test_no_pattern_of_work_gets_over_five_percent(works):
    pace, reads = load.Pace(1), works * 500
    assert sum(reads) / sum(pace.interval_after(meter_of(work)) for work in reads) < 0.05


def test_a_stall_or_an_outage_puts_off_no_read_but_lasting_work_does():
    pace = load.Pace(5)
    outage = [meter_of(0.01), meter_of(10), meter_of(0, answered=False)]
    reads = [*outage, *outage, meter_of(0.01), meter_of(8), meter_of(0.01)]
    assert {pace.interval_after(each) for each in reads} == {5}
    assert pace.interval_after(meter_of(8)) > 150


@WITH_SERVERS
def test_every_round_trip_is_metered_and_latency_is_not_work(app, request):
    app.enqueue("mail")
    counted = Counted(app, request, delay=0.03)
    counted()
    shares = []
    while len(shares) < 5 and min(shares, default=1) > 0.2:  # A busy machine adds work at times.
        with load.metered() as meter:
            counted()
        assert meter.waits
        assert min(meter.latencies) > 0.02
        shares.append(meter.work_s / sum(meter.waits + meter.latencies))
    assert min(shares) <= 0.2


def slow_view(database, seconds):
    """Each query of it keeps the server for so long."""
    database.create().enqueue("mail")
    database.run(
        "CREATE VIEW slow_jobs AS SELECT jobs.* FROM jobs "
        f"WHERE (SELECT count(*) FROM pg_sleep({seconds})) > 0"
    )
    return database.settings(table="slow_jobs")


def first_poll(poller_type, *arguments):
    polls = SimpleQueue()
    poller = poller_type(*arguments, 1.0, polls.put)
    poller.start()
    try:
        return polls.get(timeout=60)
    finally:
        poller.stop()


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_heavy_table_is_read_less_often_and_says_so_with_its_indexes(database, monkeypatch):
    monkeypatch.setattr(pollers, "timeout_for", lambda _: 30)
    reading = first_poll(pollers.SourcePoller, "app", slow_view(database, 0.2)).result
    assert reading.queues[0].pending.count == 1
    assert reading.interval_s > 10
    assert ["5%" in reading.notes[0], "CREATE INDEX" in reading.notes[1]] == [True, True]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_query_that_times_out_is_tried_less_often(database):
    poll = first_poll(pollers.SourcePoller, "app", slow_view(database, 30))
    assert isinstance(poll.result, Unreadable)
    assert all(words in str(poll.result) for words in ("timed out", "CREATE INDEX", "5%"))
    assert poll.interval_s > 20


@pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
def test_waiting_for_a_lock_is_not_work(database):
    database.create()
    lock = "LOCK TABLE jobs" + " WRITE" * (database.backend == "mysql")
    with closing(database.engine.connect()) as migration:
        migration.exec_driver_sql(lock)
        with load.metered() as meter, pytest.raises(Unreadable, match="locked"):
            database.watch(timeout=4)()
        migration.invalidate()
    assert meter.work_s < 2


def test_the_search_of_a_bare_url_is_paced_too(redis_server, monkeypatch):
    monkeypatch.setattr(load, "CREDIT_S", 0)
    monkeypatch.setattr(load, "LIGHT_S", 0)
    monkeypatch.setattr(load, "SHARE", 1e-4)
    poll = first_poll(pollers.UrlPoller, redis_server.url, "")
    assert ("no queues were found" in str(poll.result), "5%" in str(poll.result)) == (True, True)
    assert poll.interval_s > 1
