"""Decides which channel is told what, and delivers it."""
