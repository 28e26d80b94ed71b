import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from headway.monitor import election
from headway.store.database import Store, StoreError
from tests.support.waiting import until


@pytest.mark.slow
def test_a_renewal_that_waited_for_the_store_does_not_revive_a_lapsed_term(tmp_path, monkeypatch):
    monkeypatch.setattr(election, "TERM_S", election.RENEW_S + 2)
    with (
        closing(Store(f"sqlite:///{tmp_path}/store.db")) as store,
        closing(sqlite3.connect(tmp_path / "store.db")) as other,
        ThreadPoolExecutor() as thread,
    ):
        own = election.Election(store, "a")
        own.step()
        halfway = time.monotonic() + 1
        other.execute("BEGIN IMMEDIATE")
        until(lambda: time.monotonic() > halfway)
        renewal = thread.submit(own.step)
        until(lambda: own.term() is None)
        other.rollback()
        renewal.result()
        assert own.term() != 1
        own.step()
        assert own.term() > 1
        # So the work of the first term, which may still be under way, cannot spoil the next one's.
        with pytest.raises(StoreError, match="term as the leader is over"), store.fenced(1).write():
            pass
