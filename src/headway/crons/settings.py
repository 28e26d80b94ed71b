"""One [crons.NAME] table."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from msgspec import Meta

from headway.crons.schedule import interval_of, schedule_problem, zone_problem
from headway.model.databases import driver_for
from headway.model.durations import Duration, write_duration
from headway.model.labels import Labelled
from headway.model.settings import Settings
from headway.sdk.cron.protocol import NAME_RULE, is_name

SHORTEST = 0.1
"""The least `beat` and `every`."""
PING_GRACE = 3600.0
"""A ping may come only when the job has ended. This is what Healthchecks allows."""
_OF_ONE_CRON = ("ping_id", "command", "on_killed")


def is_glob(name: str) -> bool:
    return any(character in name for character in "*?[")


def canonical_uuid(text: str) -> str | None:
    """The lower-case form of a UUID written with hyphens; None for anything else."""
    try:
        return text.lower() if str(uuid.UUID(text)) == text.lower() else None
    except ValueError:
        return None


class OnKilled(Settings, frozen=True, kw_only=True):
    command: str | None = None
    sql: str | None = None
    url: str | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if bool(self.command) == bool(self.sql):
            yield "", "give either command, or sql and url"
        elif self.sql and not self.url:
            yield "url", "is required with sql: the database to run the statement in"
        elif self.url and not self.sql:
            yield "url", "is used only with sql"
        elif self.url and not driver_for(self.url):
            yield "url", "must begin with postgresql://, mysql:// or sqlite:///"


class CronSettings(Labelled, frozen=True, kw_only=True):
    schedule: str | None = None
    every: Duration | None = None
    timezone: str = "UTC"
    grace: Duration = 60.0
    beat: Duration = 25.0
    dead_after: Duration = 95.0
    max_runtime: Duration | None = None
    progress_timeout: Duration | None = None
    tolerate: Annotated[int, Meta(ge=0, le=99)] = 0
    ping_id: str | None = None
    overlap: Literal["skip", "allow"] = "skip"
    per_host: bool = False
    unreachable: Literal["run", "skip"] = "run"
    output: Literal["log", "all", "none"] = "log"
    command: str | None = None
    on_killed: OnKilled | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if self.schedule is not None and (problem := schedule_problem(self.schedule)):
            yield "schedule", f'"{self.schedule[:60]}" is {problem}'
        if self.schedule is not None and self.every is not None:
            yield "every", "give schedule or every, not both"
        if problem := zone_problem(self.timezone):
            yield "timezone", problem
        interval = interval_of(self.schedule or "")
        for key, seconds in (("beat", self.beat), ("every", self.every), ("schedule", interval)):
            if seconds is not None and seconds < SHORTEST:
                yield key, f"must be at least {write_duration(SHORTEST)}"
        if self.dead_after < 2 * self.beat:
            yield (
                "dead_after",
                f"{write_duration(self.dead_after)} is less than twice beat "
                f"({write_duration(self.beat)}), so one lost heartbeat would kill a live run",
            )
        if self.ping_id is not None and canonical_uuid(self.ping_id) is None:
            yield "ping_id", "must be a UUID with hyphens, as at the end of a ping URL"
        if self.command is not None and not self.command.strip():
            yield "command", "is empty"


def cron_problems(crons: Mapping[str, CronSettings]) -> Iterator[tuple[str, str, str]]:
    """Yield (name, key or "", what is wrong) for faults that no single table shows."""
    owners: dict[str, str] = {}
    for name, settings in crons.items():
        if is_glob(name):
            for key in (key for key in _OF_ONE_CRON if getattr(settings, key)):
                yield name, key, "belongs to one cron, and not to a glob"
        elif not is_name(name):
            yield name, "", NAME_RULE
        if (
            settings.ping_id
            and (owner := owners.setdefault(settings.ping_id.lower(), name)) != name
        ):
            yield name, "ping_id", f"is also the ping_id of {owner}"
