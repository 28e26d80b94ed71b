import os
import stat
from contextlib import closing

import pytest

from headway.store.database import Store

NORMAL, FULL = 1, 2


@pytest.fixture
def lax_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


def test_a_new_store_is_for_its_owner_alone(tmp_path, lax_umask):
    with closing(Store(f"sqlite:///{tmp_path}/s.db")):
        assert modes(tmp_path) == {"s.db": 0o600, "s.db-wal": 0o600, "s.db-shm": 0o600}


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o640, 0o640)])
def test_a_store_that_anybody_can_read_is_closed_and_a_groups_is_left(tmp_path, before, after):
    url = f"sqlite:///{tmp_path}/s.db"
    with closing(Store(url)):
        for path in tmp_path.iterdir():
            path.chmod(before)
        with closing(Store(url)):
            assert set(modes(tmp_path).values()) == {after}


def test_sqlite_waits_for_the_disk_unless_a_write_opts_out(tmp_path):
    with closing(Store(f"sqlite:///{tmp_path}/s.db")) as store:
        for options, level in [({}, FULL), ({"durable": False}, NORMAL)] * 2:
            with store.write(**options) as db:
                assert db.exec_driver_sql("PRAGMA synchronous").scalar() == level


@pytest.mark.parametrize(("given", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_postgres_waits_for_the_disk_however_it_is_set(postgres, given, used):
    url = f"{postgres.new_database()}?options=-c%20synchronous_commit%3D{given}"
    with closing(Store(url)) as store, store.write() as db:
        assert db.exec_driver_sql("SHOW synchronous_commit").scalar() == used
