"""Cron runs under heartbeat: `headway.cron`, and the wrapper behind `headway run`."""

from headway.sdk.cron.block import Stopped, cron
from headway.sdk.cron.run import Skipped

__all__ = ["Skipped", "Stopped", "cron"]
