"""Finds the jobs tables at a bare URL."""
