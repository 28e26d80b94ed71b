"""A queue's `restart` table."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from headway.model.durations import Duration
from headway.model.settings import Settings


class RestartSettings(Settings, frozen=True, kw_only=True):
    command: str
    idempotent: bool = False
    cooldown: Duration = 600.0
    max_per_day: Annotated[int, Meta(ge=1, le=1000)] = 3
    timeout: Duration = 300.0

    def problems(self) -> Iterator[tuple[str, str]]:
        if not self.command.strip() or "\0" in self.command:
            yield "command", "must be a shell command"
        if not self.idempotent:
            yield (
                "idempotent",
                "must be true: a restart can make a job that a worker holds run twice, so set it "
                "only if this queue's jobs can bear that",
            )
