"""Writers: all that changes a user's queue. Nothing here runs unless the user asks for it."""

from headway.writers.base import Refused, Writer
from headway.writers.registry import WRITERS, moves_jobs, open_dead_jobs, open_writer

__all__ = ["WRITERS", "Refused", "Writer", "moves_jobs", "open_dead_jobs", "open_writer"]
