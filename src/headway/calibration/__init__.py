"""Suggests limits from history."""
