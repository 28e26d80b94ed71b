"""The crons that a scheduler such as Celery beat registers, and the schedulers themselves."""
