"""Incidents, with their alerts, silences, restarts and drills."""
