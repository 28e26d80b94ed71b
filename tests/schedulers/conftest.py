from contextlib import closing

import pytest

from headway.store.database import Store
from tests.alerts.receivers import Receiver
from tests.schedulers.site import Site
from tests.support.monitor import new_store


@pytest.fixture
def store(request, tmp_path):
    """SQLite, unless the test is `on_both_stores`."""
    is_postgres = getattr(request, "param", None) == "postgres"
    url = (
        request.getfixturevalue("postgres").new_database()
        if is_postgres
        else new_store(tmp_path / "store.db")
    )
    with closing(Store(url)) as made:
        yield made


@pytest.fixture
def site(serve, spawn, tmp_path):
    """Start a monitor that sends its alerts to a receiver."""
    with Receiver() as receiver:
        yield lambda config: Site(serve, spawn, tmp_path, receiver, config)
