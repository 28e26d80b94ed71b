"""All the [crons] tables, and the settings that they and a job's own word add up to."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any

from msgspec.structs import asdict, replace

from headway.crons.schedule import interval_of, slots_after
from headway.crons.settings import PING_GRACE, CronSettings, is_glob
from headway.model.cron_runs import Cron, Declared

DEFAULTS = CronSettings()
FREQUENT_S = 60.0
"""An entry tolerates the failures that its next runs can make up for within this time."""
MOST_TOLERATED = 4
_PLAN = ("schedule", "every")

Written = dict[str, Any]


class CronTables(Mapping[str, CronSettings]):
    """As a mapping, the crons that the config names. Each key comes from the most specific table.

    `keys` has the keys that each table spells out. Without it, those are the ones off the default.
    """

    def __init__(
        self, tables: Mapping[str, CronSettings], keys: Mapping[str, set[str]] | None = None
    ) -> None:
        self._written = {
            pattern: {
                key: value
                for key, value in asdict(table).items()
                if (key in keys[pattern] if keys else value != getattr(DEFAULTS, key))
            }
            for pattern, table in tables.items()
        }
        # The least specific first, and of two that are equally so the earlier.
        self._globs = sorted(filter(is_glob, tables), key=_letters)
        self._layered = lru_cache(maxsize=50_000)(self._layer)
        self._declared = lru_cache(maxsize=50_000)(self._declare)
        self._named = {name: self._layered(name)[1] for name in tables if not is_glob(name)}

    @classmethod
    def of(cls, crons: Mapping[str, CronSettings]) -> "CronTables":
        return crons if isinstance(crons, CronTables) else cls(crons)

    def __getitem__(self, name: str) -> CronSettings:
        return self._named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)

    def extremes(self) -> list[CronSettings]:
        """Settings among which are the shortest times that any cron can have."""
        return [DEFAULTS, *(self._layered(pattern)[1] for pattern in self._written)]

    def sets(self, name: str, key: str) -> bool:
        return key in self._layered(name)[0]

    def settings(self, name: str, cron: Cron | None = None) -> CronSettings:
        """With the cron's record, also what its job has declared and what its pace calls for."""
        written, settings = self._layered(name)
        entry = cron.entry if cron and cron.registered else None
        if cron and cron.declared and not entry:
            settings = self._declared(name, cron.declared)
        period = entry and entry.period_s
        if period and "tolerate" not in written:
            # With a margin, as the period of a calendar is measured.
            tolerated = min(MOST_TOLERATED, int(1.05 * FREQUENT_S / period))
            settings = replace(settings, tolerate=tolerated)
        return settings

    def _layer(self, name: str) -> tuple[Written, CronSettings]:
        written: Written = {}
        for pattern in [*(glob for glob in self._globs if fnmatchcase(name, glob)), name]:
            written = _over(written, self._written.get(pattern, {}))
        settings = _with_interval(replace(DEFAULTS, **written))
        if settings.ping_id and "grace" not in written:
            settings = replace(settings, grace=_ping_grace(settings))
        if settings.dead_after < 2 * settings.beat:  # Each came from another table.
            settings = replace(settings, beat=settings.dead_after / 2)
        return written, settings

    def _declare(self, name: str, declared: Declared) -> CronSettings:
        written, settings = self._layered(name)
        if written.keys() & _PLAN:
            return settings
        given = {key: getattr(declared, key) for key in (*_PLAN, "timezone", "grace")}
        given = {key: value for key, value in given.items() if value and key not in written}
        return _with_interval(replace(settings, **given))


def _with_interval(settings: CronSettings) -> CronSettings:
    """A schedule of "@every 90s" is another way to write `every`."""
    interval = interval_of(settings.schedule or "")
    return replace(settings, schedule=None, every=interval) if interval else settings


def _ping_grace(settings: CronSettings) -> float:
    """At most half of the time between slots, or the next run's ping would hide a missed one."""
    gap = settings.every or 0.0
    if settings.schedule:
        slots = islice(slots_after(settings.schedule, "UTC", 0), 25)
        gap = min((later - earlier for earlier, later in pairwise(slots)), default=0.0)
    return max(DEFAULTS.grace, min(PING_GRACE, gap / 2))


def _over(lower: Written, upper: Written) -> Written:
    """`schedule` and `every` are one setting, and labels add up."""
    if upper.keys() & _PLAN:
        lower = {key: value for key, value in lower.items() if key not in _PLAN}
    labels = {**(lower.get("labels") or {}), **(upper.get("labels") or {})}
    return lower | upper | ({"labels": labels} if labels else {})


def _letters(pattern: str) -> int:
    return len(re.sub(r"\[.*?\]|[*?]", "", pattern))
