"""The loops that read sources, judge queues and publish verdicts."""
