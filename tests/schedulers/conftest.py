import pytest

from tests.alerts.receivers import Receiver
from tests.crons.conftest import shared_store, store  # noqa: F401
from tests.schedulers.site import Site


@pytest.fixture
def site(serve, spawn, tmp_path):
    """Start a monitor that sends its alerts to a receiver."""
    with Receiver() as receiver:
        yield lambda config: Site(serve, spawn, tmp_path, receiver, config)
