import time

import pytest

from tests.alerts.conftest import bench, receiver, receivers, store
from tests.web.conftest import new_stage

__all__ = ["bench", "new_stage", "receiver", "receivers", "store"]


@pytest.fixture
def pages(bench, new_stage):
    """Serve the bench's store with its present config. The bench's time is an hour ago."""
    bench.now = time.time() - 3600

    def start(**settings):
        url = bench.store.engine.url.render_as_string(hide_password=False)
        return new_stage(url, config=bench.config, **settings)

    return start
