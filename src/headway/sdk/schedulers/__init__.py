"""Reports on schedulers: their entries, their loop, and each run that they send."""
