"""A cron's entry in the status document."""

from datetime import datetime

from msgspec import Struct

from headway.model.levels import Status


class CronStatus(Struct, frozen=True, kw_only=True):
    name: str
    status: Status
    summary: str
    running: bool = False
    last_state: str | None = None
    next_at: datetime | None = None
