"""Cron runs under heartbeat: `headway.cron` in `block`, and `headway run` in `wrapper`."""
