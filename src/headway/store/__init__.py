"""Headway's own database: SQLite or PostgreSQL."""
