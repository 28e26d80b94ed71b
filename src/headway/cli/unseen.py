"""What `headway check` cannot see when it reads a broker by itself, with no worker's reports."""

from msgspec.structs import replace

from headway.model.status import QueueStatus, SourceStatus, StatusDocument

_ASK = (
    "Workers with the SDK report that to a running `headway serve`. "
    "Ask it with `headway check --server URL`."
)


def may_be_busy(queue: QueueStatus) -> bool:
    """Nothing waits, but jobs that start at once and end between two polls would not show."""
    leaves_no_trace = queue.running.count is None or queue.dead.count_is != "exact"
    is_uncounted = queue.completions_per_min is None and not queue.reported
    return queue.cause == "idle" and is_uncounted and leaves_no_trace


def with_unseen(document: StatusDocument) -> StatusDocument:
    queues = [
        replace(queue, summary=f"{queue.summary} Whether jobs pass through it cannot be seen here.")
        if may_be_busy(queue)
        else queue
        for queue in document.queues
    ]
    return replace(document, queues=queues, sources=[_noted(s, queues) for s in document.sources])


def _noted(source: SourceStatus, queues: list[QueueStatus]) -> SourceStatus:
    read = [q for q in queues if q.id.startswith(f"{source.name}/") and q.cause != "unreadable"]
    if not any(queue.running.count is None or may_be_busy(queue) for queue in read):
        return source
    if any(queue.running.count is None for queue in read):
        unseen = "which jobs are running, or whether they succeed or fail"
    else:
        unseen = "how many jobs finish"
    note = f"This check reads only the source, so it cannot see {unseen}."
    if any(map(may_be_busy, read)):
        note += " A queue in which nothing waits may be very busy."
    return replace(source, notes=(*source.notes, f"{note} {_ASK}"))
