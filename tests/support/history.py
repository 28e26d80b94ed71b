HOUR, DAY = 3600, 86400


def add_samples(history, samples):
    """Store one sample for each queue id, as a poll would."""
    rows = history.rows(samples)
    with history._store.write(durable=False) as db:
        history.add_rows(db, rows)


def add_polls(history, polls):
    """The same for many polls, in one transaction."""
    rows = [row for samples in polls for row in history.rows(samples)]
    with history._store.write(durable=False) as db:
        history.add_rows(db, rows)
