from headway.model.figures import EMPTY, UNKNOWN
from headway.model.status import QueueStatus, SourceStatus, Verdicts
from headway.monitor.document import status_document


def verdicts(name, status, good_until=100):
    queue = QueueStatus(id=f"{name}/mail", status=status, cause="idle", summary="", pending=EMPTY)
    return Verdicts(SourceStatus(name, "rq", "ok"), (queue,), good_until)


def test_verdicts_that_are_not_renewed_turn_unknown():
    published = [verdicts("a", "ok")]
    assert status_document(published, [], 100).queues[0].pending == EMPTY
    stale = status_document(published, [], 101)
    assert (stale.status, stale.queues[0].pending) == ("unknown", UNKNOWN)


def test_the_worst_comes_first_and_sets_the_status():
    published = [verdicts("a", "ok"), verdicts("b", "ok", good_until=0), verdicts("c", "warning")]
    document = status_document(published, [], 50)
    assert [queue.id for queue in document.queues] == ["c/mail", "b/mail", "a/mail"]
    assert document.status == "warning"
