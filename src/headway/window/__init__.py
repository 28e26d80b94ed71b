"""Turns readings and SDK reports into a window of samples for each queue."""
