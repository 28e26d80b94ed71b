from contextlib import closing

import pytest

from headway.store.database import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(f"sqlite:///{tmp_path}/headway.db")) as opened:
        yield opened
