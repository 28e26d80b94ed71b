from contextlib import closing

import pytest

from tests.sources.systems.rabbitmq import RabbitDriver


@pytest.fixture
def rabbit(request):
    with closing(RabbitDriver(request)) as driver:
        yield driver
