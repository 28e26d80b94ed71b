"""BullMQ."""
