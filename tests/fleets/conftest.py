import pytest

from tests.fleets.fleets import FLEETS
from tests.fleets.watch import Watch


@pytest.fixture(params=list(FLEETS))
def system(request):
    return request.param


@pytest.fixture
def sdk():
    return True


@pytest.fixture
def fleet(system, sdk, tmp_path):
    with FLEETS[system](tmp_path, sdk) as fleet:
        yield fleet


@pytest.fixture
def watching(fleet, serve):
    return lambda **options: Watch(fleet, serve, **options)
