"""Writes to Celery and Dramatiq on RabbitMQ."""
