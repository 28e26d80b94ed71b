"""The store behind a real PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from headway.store import lease
from headway.store.database import Store, StoreError
from tests.support.servers import PgBouncer

SETTINGS = ("statement_timeout", "idle_in_transaction_session_timeout", "search_path")


@pytest.fixture(scope="module")
def pooler(postgres):
    with PgBouncer(postgres) as server:
        yield server


@pytest.fixture
def url(pooler):
    """Of a database for which the pooler holds three sessions."""
    url = pooler.new_database()
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(psycopg.connect(url)).execute("SELECT 1")
    return url


def test_servers_that_start_together_migrate_once_and_take_turns_to_lead(url):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(Store, [url, url])
    with closing(first), closing(second):
        assert lease.take(first, lease.look(first), "first", 1)
        term = lease.look(second).term
        # The driver would prepare a statement that it has run five times.
        assert all(lease.renew(first, term, now) for now in range(2, 20))

        def take_over_from_a_frozen_leader():
            with first.fenced(term).write():
                assert lease.take(second, lease.look(second), "second", 30)

        with pytest.raises(StoreError):
            take_over_from_a_frozen_leader()
        assert lease.look(first) == (term + 1, "second", 30)
        with pytest.raises(StoreError, match="term"), first.fenced(term).write():
            pass


def test_each_transaction_has_the_limits_and_leaves_none_to_other_clients(url):
    def settings(run):
        return [run(f"SHOW {name}").fetchone()[0] for name in SETTINGS]

    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
        other.execute("CREATE SCHEMA headway")
        before = settings(other.execute)
        with closing(Store(f"{url}?schema=headway&pgbouncer=true&connection_limit=1")) as store:
            for transaction in (store.read, store.write) * 2:
                with transaction() as db:
                    assert settings(db.exec_driver_sql) == ["20s", "10s", "headway"]
            assert [settings(other.execute) for _ in range(3)] == [before] * 3
        assert other.execute("SELECT count(*) FROM headway.lease").fetchone() == (1,)
