"""Writes to Dramatiq on Redis."""
