"""The only place that joins what a source reads with what workers report."""
