"""Causes failures on a staging queue, and grades the monitor."""
