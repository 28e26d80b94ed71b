import shutil
from contextlib import closing

import pytest

from headway.store.database import Store
from tests.crons.harness import Bench, Site, empty


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def shared_store(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('crons')}/store.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    with closing(Store(url)) as store:
        yield store


@pytest.fixture
def store(shared_store):
    """Emptied rather than made anew, which would take most of a test's time."""
    empty(shared_store)
    return shared_store


@pytest.fixture
def bench(store):
    """Make a ledger on each kind of store, with a clock that the test moves."""
    return lambda **settings: Bench(store, **settings)


@pytest.fixture
def site(serve, spawn, tmp_path):
    """Start a monitor, and give the means to run jobs against it."""
    yield lambda config="", **options: Site(serve(config, **options), spawn, tmp_path)
    # A courier ends when its folder is gone.
    shutil.rmtree(tmp_path / "hosts", ignore_errors=True)
