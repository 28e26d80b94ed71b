import pytest
import sqlalchemy as sa

from headway.store.database import Store
from headway.store.queues.history import History
from headway.web.pages.sparklines import QueueSparklines
from tests.support.history import add_samples
from tests.web.stage import healthy, sample

START = 1_800_000_000


@pytest.fixture
def store(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    yield store
    store.close()


def test_a_kept_sparkline_equals_a_fresh_one_and_shows_the_peak_and_the_gap(store):
    history, queues = History(store), [healthy("mail", completions_per_min=60)]
    kept = QueueSparklines(history, poll=5)
    for at in range(5, 2400, 5):
        if not 1200 < at < 1500:
            add_samples(
                history, {"shop/mail": sample(START + at + 0.1, wait=120 if at == 1800 else 0)}
            )
        if at % 125 == 0:
            history.roll_up(START + at)
            kept.draw(queues, START + at + 1)
    lines = kept.draw(queues, START + 2400)["shop/mail"]
    assert lines == QueueSparklines(history, poll=5).draw(queues, START + 2400)["shop/mail"]
    assert lines.wait.count("M") == lines.done.count("M") == 2
    # The peak is at the top, and the limit of 60 s half way up to it.
    assert (lines.wait.count(" 2L"), lines.limit_y) == (1, 12)


def test_queries_do_not_follow_the_number_of_queues(store):
    history, queues = History(store), [healthy(f"q{n}") for n in range(1000)]
    add_samples(history, {queue.id: sample(START - 100) for queue in queues})
    sparklines, queries = QueueSparklines(history, poll=5), []
    sa.event.listen(store.engine, "before_cursor_execute", lambda *args: queries.append(args))
    assert len(sparklines.draw(queues, START + 20)) == 1000
    assert len(queries) == 6
    sparklines.draw(queues, START + 25)
    assert len(queries) == 6
