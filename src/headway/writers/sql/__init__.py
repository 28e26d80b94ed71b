"""Writes to a jobs table."""
