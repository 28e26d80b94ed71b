"""Writers: all that changes a user's queue. Nothing here runs unless the user asks for it."""

from headway.writers.base import Refused, Sighting, Writer
from headway.writers.registry import WRITERS, open_writer

__all__ = ["WRITERS", "Refused", "Sighting", "Writer", "open_writer"]
