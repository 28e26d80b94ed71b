"""The [drill] table."""

from collections.abc import Iterator

from headway.model.durations import Duration
from headway.model.settings import Settings


class DrillSettings(Settings, frozen=True, kw_only=True):
    stop: str = ""
    start: str = ""
    timeout: Duration = 120.0
    column: str = "payload"
    row: dict[str, str | int | float | bool] | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if bool(self.stop.strip()) != bool(self.start.strip()):
            yield "start" if self.stop.strip() else "stop", "is required: give both, or neither"
        if not self.column:
            yield "column", "cannot be empty"
