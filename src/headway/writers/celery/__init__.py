"""Writes to Celery on Redis."""
