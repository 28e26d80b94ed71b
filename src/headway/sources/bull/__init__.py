"""Bull, and all that BullMQ has in common with it."""
