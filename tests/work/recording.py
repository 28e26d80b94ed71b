import time

from headway.engine.engine import Outputs
from headway.monitor.work import WorkRecorder


def record(store, work, at=None, recorder=None):
    """Store one poll's `Work` by queue id, as the monitor does."""
    recorder = recorder or WorkRecorder(store)
    rows = recorder.rows(Outputs(work=work), at or time.time())
    with store.write(durable=False) as db:
        recorder.add(db, rows)
    return rows
