import pytest
from aiosmtpd.controller import Controller

from headway.store.database import Store
from tests.alerts.receivers import Mailbox, Receiver
from tests.incidents.bench import Bench
from tests.support.processes import free_port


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


@pytest.fixture
def smtp():
    """Start an SMTP server. Returns its mailbox, and the settings that reach it."""
    started = []

    def start(scheme="smtp", **options):
        mailbox, port = Mailbox(), free_port()
        started.append(Controller(mailbox, "127.0.0.1", port, ready_timeout=30, **options))
        started[-1].start()
        url = f"{scheme}://127.0.0.1:{port}"
        return mailbox, {
            "url": url,
            "from": "Headway <hw@example.com>",
            "to": "a@example.com",
        }

    yield start
    for controller in started:
        controller.stop()
