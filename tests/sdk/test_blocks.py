"""`job`, `dependency` and `done`, each story in a process of its own."""

import pytest

import headway
from headway.model.figures import histogram, percentile
from headway.sdk import wire
from tests.support.waiting import until


def test_jobs_are_counted(run, collector):
    run(
        """
        from datetime import datetime, timedelta, UTC
        earlier = datetime.now(UTC) - timedelta(seconds=100)
        naive = earlier.replace(tzinfo=None)
        for when in (earlier, naive, str(naive), earlier.timestamp(), None, "soon", float("nan")):
            with headway.job("mail", task="send", attempt=0, enqueued_at=when):
                headway.done()
                headway.done()
        with headway.job("mail", id=7, attempt=2):
            pass
        for attempt in (None, 2, 3):
            try:
                with headway.job("mail", id=8, attempt=attempt, task="send"):
                    raise KeyError("SECRET")
            except KeyError:
                print("raised")
        headway.done()
        """,
        TZ="Asia/Tokyo",
        HEADWAY_SOURCE="shop",
        HEADWAY_WORKER="mailer",
    )
    counts = {"started": 11, "first_starts": 8, "succeeded": 8, "done": 7, "failed": 3}
    assert collector.counts("mail") == counts
    assert collector.outcomes("mail", "tasks") == {"send": (7, 3)}
    waits = collector.buckets("mail", "waits")
    assert (waits.total(), percentile(waits, 1)) == (4, pytest.approx(100, rel=0.2))
    failure = collector.failures("mail")["8"]
    assert (failure.error, failure.attempt, failure.final) == ("KeyError", 3, False)
    assert failure.where == "app.py:15 in <module>"
    assert max(tally.succeeded_at or 0 for tally in collector.tallies("mail")) < failure.at
    assert collector.recovered("mail") == ["7"]
    assert {(r.system, r.source, r.worker) for r in collector.reports} == {("", "shop", "mailer")}
    assert collector.reports[-1].end == "goodbye"
    assert not any(b"SECRET" in body for _, _, body in collector.requests)


def test_the_innermost_block_is_blamed(run, collector):
    run("""
        from contextlib import suppress

        @headway.dependency("db")
        def query(error=None):
            if error:
                raise error
            return 42

        assert query() == 42
        with suppress(Exception), headway.job("q", id="nested"), headway.dependency("api"):
            query(ValueError())
        with suppress(Exception), headway.job("q", id="wrapped"):
            try:
                query(ValueError())
            except ValueError as error:
                raise RuntimeError from error
        with suppress(Exception), headway.job("q", id="unrelated"):
            with suppress(ValueError):
                query(ValueError())
            1 / 0
        with headway.job("q", id="fine"), headway.dependency("api"):
            query()
    """)
    blamed = {job: failure.dependency for job, failure in collector.failures("q").items()}
    assert blamed == {"nested": "db", "wrapped": "db", "unrelated": None}
    assert collector.outcomes("q", "dependencies") == {"db": (1, 3), "api": (1, 0)}


def test_threads_and_tasks_keep_their_jobs_apart(run, collector):
    run("""
        import asyncio, threading

        @headway.dependency("api")
        async def call(seconds):
            await asyncio.sleep(seconds)

        async def work(number):
            async with headway.job("tasks", id=number):
                async with asyncio.timeout(0 if number == 0 else 60):
                    await call(0.01)
                if number % 2:
                    headway.done()

        async def main():
            await asyncio.gather(*map(work, range(1500)), return_exceptions=True)

        def loop():
            for number in range(2000):
                with headway.job("threads"):
                    headway.done()

        threads = [threading.Thread(target=loop) for _ in range(4)]
        [thread.start() for thread in threads]
        asyncio.run(main())
        [thread.join() for thread in threads]
    """)
    names = ("started", "first_starts", "succeeded", "done")
    assert collector.counts("threads") == dict.fromkeys(names, 8000)
    assert [collector.total("tasks", name) for name in names] == [1500, 1500, 1499, 750]
    assert collector.failures("tasks")["0"].dependency == "api"


def test_a_long_job_that_is_sampled_just_as_it_ends_still_counts(run, collector):
    run("""
        from headway.sdk import runs

        with headway.job("mail"):
            job = runs.current()
            record = job.reporter.record

            def sample_first(event, *arguments):
                if event == "succeed":
                    job.sample(time.monotonic() + 60, True)
                record(event, *arguments)

            job.reporter.record = sample_first
    """)
    assert collector.total("mail", "succeeded") == 1


@pytest.mark.slow
def test_long_jobs_show_where_they_are(script, collector):
    script("""
        import asyncio, socket, threading, urllib.request
        silent = socket.create_server(("127.0.0.1", 0))

        def fetch(secret):
            with headway.job("q", id="thread"):
                urllib.request.urlopen(f"http://127.0.0.1:{silent.getsockname()[1]}/{secret}")

        async def wait():
            async with headway.dependency("ledger"):
                await asyncio.sleep(60)

        async def work():
            async with headway.job("q"):
                await wait()

        threading.Thread(target=fetch, args=("SECRET",)).start()
        asyncio.run(work())
    """)
    report = until(
        lambda: next((r for r in collector.reports if sum(bool(j.stack) for j in r.running) > 1), 0)
    )
    thread, task = sorted(report.running, key=lambda job: job.id)
    assert thread.dependency.startswith("http 127.0.0.1:")
    assert thread.stack[0] == "app.py:8 in fetch"
    assert thread.stack[-1].startswith("socket.py:")
    assert (task.id[0], task.dependency) == ("~", "ledger")
    assert task.stack[:2] == ["app.py:16 in work", "app.py:12 in wait"]
    assert not any(b"SECRET" in body for _, _, body in collector.requests)


def test_odd_values_and_floods_stay_within_the_format(run, collector):
    run("""
        import enum
        from contextlib import suppress

        class Queues(str, enum.Enum):
            MAIL = "mail"

        class Unprintable:
            def __str__(self):
                raise Exception

        for name in ("a\\0b\\udc80", "é" * 999, b"raw", Queues.MAIL, None, Unprintable()):
            with suppress(OSError), headway.job(name, id=name, attempt=10**30, task=name):
                with headway.dependency(name):
                    raise OSError
        with headway.job("odd", attempt="many", enqueued_at=object()):
            pass
        for number in range(400):
            with suppress(OSError), headway.job("flood", number, 9 if number == 200 else 2):
                raise OSError
            with headway.job("flood", number, 2, task=number), headway.dependency(number):
                pass
        for number in range(1200):
            headway.job(f"{number}{'😀' * 250}", id="😀" * 255).__enter__()
    """)
    for name in ("ab", "é" * 255, "raw", "mail", "None", "Unprintable"):
        assert collector.total(name, "failed") == 1
    assert collector.total("odd", "succeeded") == 1
    assert collector.total("flood", "failed") == collector.total("flood", "succeeded") == 400
    assert collector.reports[-1].end == "goodbye"


def test_a_time_limit_that_strikes_inside_the_sdk_reaches_the_job(run):
    run("""
        import signal

        class Limit(Exception):
            pass

        def strike(*_):
            raise Limit

        signal.signal(signal.SIGALRM, strike)
        with headway.job("q"):
            for _ in range(20):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.002)
                    while True:
                        with headway.dependency("api"):
                            pass
                except Limit:
                    pass
    """)


def test_only_the_standard_library_is_imported(run):
    run("""
        assert not any(name.startswith("headway.") for name in sys.modules)
        before = set(sys.modules)
        with headway.job("q"), headway.dependency("api"):
            headway.done()
        new = {name.partition(".")[0] for name in set(sys.modules) - before}
        assert new - sys.stdlib_module_names == {"headway"}, new
    """)


def test_instrument_says_what_it_takes():
    with pytest.raises(TypeError, match=r"takes a Celery app or a Dramatiq broker, .* not str"):
        headway.instrument("shop")


@pytest.mark.parametrize("seconds", [-5, 0, 0.001, 0.0012, 0.3, 60, 1e12])
def test_buckets_are_the_servers(seconds):
    assert histogram([seconds]) == {wire.bucket(seconds): 1}


def test_run_times_are_told_by_task_for_as_many_tasks_as_a_report_takes(run, collector):
    run("""
        for number in range(300):
            with headway.job("mail", task=f"task-{number % 150}"):
                pass
            with headway.job("sms", task="text"):
                pass
    """)
    for tally in collector.tallies("mail"):
        timed = {task: sum(runs.values()) for task, runs in tally.task_runs.items()}
        assert len(tally.tasks) == 1 or timed == {task: n for task, (n, _) in tally.tasks.items()}
    assert len(collector.task_runs("mail")) > 1
    assert not any(tally.task_runs for tally in collector.tallies("sms"))
    assert sum(collector.task_runs("sms")["text"].values()) == 300
