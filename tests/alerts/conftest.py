import pytest

from headway.store.database import Store
from tests.alerts.receivers import Receiver
from tests.incidents.bench import Bench


@pytest.fixture
def receivers():
    """Make receivers, not yet started, that end with the test."""
    made = []

    def make():
        made.append(Receiver())
        return made[-1]

    yield make
    for receiver in made:
        receiver.stop()


@pytest.fixture
def receiver(receivers):
    return receivers().start()


@pytest.fixture
def store(request, tmp_path):
    """SQLite, unless the test is marked with `on_both_stores`."""
    if getattr(request, "param", "sqlite") == "sqlite":
        store = Store(f"sqlite:///{tmp_path}/store.db")
    else:
        store = Store(request.getfixturevalue("postgres").new_database())
    yield store
    store.close()


@pytest.fixture
def bench(store, tmp_path, receiver):
    made = Bench(store, tmp_path, receiver)
    yield made
    made.crons.stop()
