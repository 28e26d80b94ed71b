def add_samples(history, samples):
    """Store one sample for each queue id, as a poll would."""
    rows = history.rows(samples)
    with history._store.write(durable=False) as db:
        history.add_rows(db, rows)
