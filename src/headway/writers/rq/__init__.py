"""Writes to RQ."""
