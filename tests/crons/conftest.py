import shutil
from contextlib import closing

import pytest

from headway.store.database import Store
from tests.crons.harness import Bench, Site


@pytest.fixture
def store(store_url):
    with closing(Store(store_url)) as store:
        yield store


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
