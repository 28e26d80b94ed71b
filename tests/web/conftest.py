import pytest

from tests.web.stage import Stage


@pytest.fixture
def new_stage(tmp_path):
    started = []

    def start(store=f"sqlite:///{tmp_path}/store.db", **options):
        started.append(Stage(store, **options))
        return started[-1]

    yield start
    for stage in started:
        stage.close()


@pytest.fixture
def stage(new_stage):
    return new_stage()
