"""The dramatiq source."""
