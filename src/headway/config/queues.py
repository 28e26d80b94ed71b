"""The [queues] tables, and how they add up to the limits of one queue."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from msgspec import defstruct, structs

from headway.alerts.channel import url_problems
from headway.config.tables import Percentage
from headway.incidents.settings import RestartSettings
from headway.model.durations import Duration, DurationOrOff, parse_duration, write_duration
from headway.model.labels import Labelled
from headway.model.limits import (
    DEFAULT_RUN,
    DEFAULT_WAIT,
    DeadJobs,
    Limit,
    Limits,
    ShareLimit,
    TaskLimits,
)
from headway.model.settings import Settings
from headway.model.targets import Target

_PROMISE = re.compile(
    r"(?<![a-z])within[_-]([1-9][0-9]{0,2})[_-]?"
    r"(s|m|h|d|(?:sec|second|min|minute|hour|day)s?)(?![a-z])"
)


class LimitSettings(Settings, frozen=True, kw_only=True):
    warn: Duration | None = None
    critical: Duration | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.warn and self.critical and self.warn > self.critical:
            yield "warn", f"must not be longer than critical ({write_duration(self.critical)})"


class ShareSettings(Settings, frozen=True, kw_only=True):
    warn: Percentage | None = None
    critical: Percentage | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.warn and self.critical and self.warn > self.critical:
            yield "warn", f"must not be higher than critical ({100 * self.critical:g}%)"


class TaskSettings(Labelled, frozen=True, kw_only=True):
    """A [tasks] table."""

    run: LimitSettings | None = None
    failures: ShareSettings | None = None
    expected_errors: tuple[str, ...] | None = None
    dead_jobs: DeadJobs | None = None
    expect: DurationOrOff | None = None


class _QueueKeys(Labelled, frozen=True, kw_only=True):
    """The keys that are written otherwise than `Limits` holds them, or that may hold a secret."""

    wait: LimitSettings | None = None
    run: LimitSettings | None = None
    retry: LimitSettings | None = None
    failures: ShareSettings | None = None
    canary_url: str | None = None
    restart: RestartSettings | None = None

    def written(self) -> dict[str, Any]:
        return {key: value for key, value in structs.asdict(self).items() if value is not None}

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if self.canary_url is not None:
            yield from url_problems("canary_url", self.canary_url)


_PLAIN = {
    field.name: field.type
    for field in structs.fields(Limits)
    if field.name not in ("poll", "tasks", *_QueueKeys.__struct_fields__)
}

# A [queues] table. A key that is left out comes from a less specific entry, or from the defaults.
if TYPE_CHECKING:
    QueueSettings = _QueueKeys
else:
    QueueSettings = defstruct(
        "QueueSettings",
        [(name, kind | None, None) for name, kind in _PLAIN.items()],
        bases=(_QueueKeys,),
        module=__name__,
        kw_only=True,
    )


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def _letters(pattern: str) -> int:
    return len(re.sub(r"\[.*?\]|[*?]", "", pattern))


def task_globs(entries: Mapping[str, TaskSettings]) -> list[str]:
    """The most specific first, and of two that are equally so the later."""
    return sorted(entries, key=lambda each: (not is_glob(each), _letters(each)))[::-1]


def task_limits(entries: Mapping[str, TaskSettings]) -> tuple[tuple[str, TaskLimits], ...]:
    return tuple((glob, _task_limits(entries[glob])) for glob in task_globs(entries))


def _task_limits(entry: TaskSettings) -> TaskLimits:
    return TaskLimits(
        _limit([entry.run], DEFAULT_RUN.critical) if entry.run else None,
        _share_limit([entry.failures]) if entry.failures else None,
        entry.expected_errors,
        entry.dead_jobs,
        entry.expect,
    )


def _share_limit(layers: list[ShareSettings]) -> ShareLimit | None:
    critical = next(filter(None, (layer.critical for layer in layers)), None)
    warn = next(filter(None, (layer.warn for layer in layers)), None)
    if critical:
        return ShareLimit(min(warn or critical / 2, critical), critical)
    return ShareLimit(warn) if warn else None


def entries_for(queue_id: str, entries: Mapping[str, QueueSettings]) -> list[QueueSettings]:
    """The entries that apply to a queue, most specific first."""

    def specificity(pattern: str) -> tuple[bool, int]:
        return pattern == queue_id, _letters(pattern)

    # Reversed, so that of two equally specific entries the later one wins.
    matches = [p for p in reversed(list(entries)) if p == queue_id or fnmatchcase(queue_id, p)]
    return [entries[pattern] for pattern in sorted(matches, key=specificity, reverse=True)]


def limits_for(queue_id: str, entries: Mapping[str, QueueSettings], poll: float) -> Limits:
    matching = entries_for(queue_id, entries)

    def chosen(key: str) -> list[Any]:
        return [value for entry in matching if (value := getattr(entry, key)) is not None]

    waits = chosen("wait")
    if promise := _PROMISE.search(Target.parse(queue_id).name.lower()):
        waits.append(LimitSettings(critical=parse_duration(promise[1] + promise[2][0])))
    return Limits(
        poll=poll,
        wait=_limit(waits, DEFAULT_WAIT.critical) or DEFAULT_WAIT,
        run=_limit(chosen("run"), DEFAULT_RUN.critical) or DEFAULT_RUN,
        retry=_limit(chosen("retry"), 0),
        failures=_share_limit(chosen("failures")),
        **{key: values[0] for key in _PLAIN if (values := chosen(key))},
    )


def restart_for(queue_id: str, entries: Mapping[str, QueueSettings]) -> RestartSettings | None:
    return next((entry.restart for entry in entries_for(queue_id, entries) if entry.restart), None)


def canary_url_for(queue_id: str, entries: Mapping[str, QueueSettings]) -> str | None:
    return next(filter(None, (entry.canary_url for entry in entries_for(queue_id, entries))), None)


def _limit(layers: list[LimitSettings], default_critical: float) -> Limit | None:
    """Each half from the most specific layer that has it and agrees with the other half."""
    warn = critical = None
    for layer in layers:
        if warn is None and layer.warn and layer.warn <= (critical or layer.warn):
            warn = layer.warn
        if critical is None and layer.critical and layer.critical >= (warn or 0):
            critical = layer.critical
    if critical:
        return Limit(warn or critical / 2, critical)
    if warn:
        return Limit(warn, default_critical if default_critical > warn else 5 * warn)
    return None
