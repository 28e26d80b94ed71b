from contextlib import closing

import pytest

from headway.store.database import Store
from tests.support.monitor import new_store
from tests.web.conftest import new_stage, stage

__all__ = ["new_stage", "stage"]


@pytest.fixture
def store(tmp_path):
    with closing(Store(new_store(tmp_path / "work.db"))) as store:
        yield store


@pytest.fixture
def either_store(store_url):
    with closing(Store(store_url)) as store:
        yield store
