"""Supervises cron runs."""

from collections.abc import Mapping

from headway.crons.settings import CronSettings
from headway.model.cron_status import CronStatus
from headway.store.database import Store


class Supervisor:
    def __init__(
        self,
        store: Store,
        crons: Mapping[str, CronSettings],
        *,
        redis_url: str | None,
        sweep: float,
        ping_key: str | None,
    ) -> None:
        self.crons = crons

    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass

    def problem(self) -> str | None:
        return None

    def statuses(self, now: float) -> list[CronStatus]:
        return []
