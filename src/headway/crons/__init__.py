"""Cron supervision."""
