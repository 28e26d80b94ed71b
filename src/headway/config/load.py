"""Reads the config file, and reports all that is wrong with it at once."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from headway import sources
from headway.alerts import registry as channels
from headway.alerts.channel import Channel
from headway.config.drill import DrillSettings
from headway.config.queues import QueueSettings, TaskSettings, is_glob, limits_for, task_limits
from headway.config.server import ServerSettings
from headway.config.tables import Checker, S, join_key, nearest
from headway.crons.settings import CronSettings, cron_problems
from headway.crons.tables import CronTables
from headway.model.limits import Limits
from headway.model.settings import UnusableInput
from headway.model.targets import CRON_SOURCE, SCHEDULER_SOURCE, SDK_SOURCE
from headway.sources.base import SourceSettings

DEFAULT_FILE = Path("headway.toml")
MAX_BYTES = 5_000_000


_SECTIONS = ("server", "sources", "queues", "tasks", "crons", "alerts", "drill")
_FOR_CRONS = {"mode", "runbook", "labels"}
_RESERVED = (SDK_SOURCE, CRON_SOURCE, SCHEDULER_SOURCE)


class Config(Struct, frozen=True):
    server: ServerSettings = ServerSettings()
    sources: dict[str, SourceSettings] = {}
    queues: dict[str, QueueSettings] = {}
    crons: Mapping[str, CronSettings] = {}
    urls: tuple[str, ...] = ()
    """Bare URLs from the command line, whose sources are yet to be discovered."""
    alerts: dict[str, Channel] = {}
    drill: DrillSettings = DrillSettings()
    tasks: dict[str, TaskSettings] = {}

    def limits_of(self, queue_id: str) -> Limits:
        limits = limits_for(queue_id, self.queues, self.server.poll)
        return structs.replace(limits, tasks=task_limits(self.tasks)) if self.tasks else limits


def load_config(
    path: Path | None, urls: Sequence[str] = (), environ: Mapping[str, str] = os.environ
) -> Config:
    """With neither a path nor URLs, reads headway.toml. Raises UnusableInput."""
    if path is None and not urls:
        path = DEFAULT_FILE
        if not path.exists():
            raise UnusableInput(
                f"there is no {path} here. Give a URL, such as redis://localhost:6379/0, or a "
                f"file with -c; `headway init URL > {path}` writes one."
            )
    check = Checker(environ)
    config = _config(_read(path) if path else {}, tuple(dict.fromkeys(urls)), check)
    faults = [f"{path}: {fault}" for fault in check.faults]
    faults += [f"{url}: {problem}" for url in urls if (problem := sources.url_problem(url))]
    if faults:
        raise UnusableInput(*faults)
    return config


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise UnusableInput(f"{path}: is larger than the limit of 5 MB")
        return tomllib.loads(text)
    except OSError as error:
        raise UnusableInput(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UnusableInput(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UnusableInput(f"{path}: is not valid TOML: {error}") from None


def _config(raw: dict[str, Any], urls: tuple[str, ...], check: Checker) -> Config:
    for key in list(raw):
        if key not in _SECTIONS:
            hint = "it belongs under [server]" if key in ServerSettings.__struct_fields__ else None
            check.fault(join_key("", key), f"unknown section; {hint or nearest(key, _SECTIONS)}")
        elif not isinstance(raw[key], dict):
            check.fault(key, f"must be a table: write single brackets, as in [{key}]")
            del raw[key]
    crons = _tables(raw, "crons", CronSettings, check)
    config = Config(
        server=check.table(raw.get("server", {}), ServerSettings, "server") or ServerSettings(),
        sources={
            name: settings
            for name, table in raw.get("sources", {}).items()
            if (settings := _source(name, table, check))
        },
        queues=_tables(raw, "queues", QueueSettings, check),
        tasks=_tables(raw, "tasks", TaskSettings, check),
        crons=CronTables(crons, {name: set(raw["crons"][name]) for name in crons}),
        urls=urls,
        alerts={
            name: channel
            for name, table in raw.get("alerts", {}).items()
            if (channel := _channel(name, table, check))
        },
        drill=check.table(raw.get("drill", {}), DrillSettings, "drill") or DrillSettings(),
    )
    # The sources at bare URLs have no names yet, so any name may turn out to be right.
    source_names = [] if urls else list(raw.get("sources", {}))
    for pattern in raw.get("queues", {}):
        _check_pattern(join_key("queues", pattern), pattern, source_names, check)
    for pattern, entry in config.queues.items():
        if pattern.startswith(("cron/", "scheduler/")) and entry.written().keys() - _FOR_CRONS:
            message = "only mode applies to crons, with runbook and labels; see [crons]"
            check.fault(join_key("queues", pattern), message)
        elif entry.canary_url and not limits_for(pattern, config.queues, 1).canary:
            check.fault(join_key("queues", pattern), 'canary_url needs canary, such as "1m"')
    for name, channel in config.alerts.items():
        for pattern in channel.queues:
            _check_pattern(f"{join_key('alerts', name)}.queues", pattern, source_names, check)
    for name, key, message in cron_problems(crons):
        check.fault(join_key("crons", name) + (f".{key}" if key else ""), message)
    return config


def _tables(raw: dict[str, Any], section: str, kind: type[S], check: Checker) -> dict[str, S]:
    return {
        name: settings
        for name, table in raw.get(section, {}).items()
        if (settings := check.table(table, kind, join_key(section, name))) is not None
    }


def _source(name: str, table: object, check: Checker) -> SourceSettings | None:
    if name in _RESERVED:
        check.fault(
            join_key("sources", name), f'the name "{name}" is Headway\'s own; choose another'
        )
    kind = _kind("sources", name, table, sources.KINDS, check)
    path = join_key("sources", name)
    if not kind or not isinstance(table, dict):
        return None
    # A fault in the URL is reported with the rest of the table.
    url = Checker(check.environ).value(table.get("url"), str, path) or ""
    return check.table(table, sources.source_type(kind, url).settings_type, path)


def _channel(name: str, table: object, check: Checker) -> Channel | None:
    kind = _kind("alerts", name, table, channels.KINDS, check)
    path = join_key("alerts", name)
    return check.table(table, channels.channel_type(kind), path) if kind else None


def _kind(
    section: str, name: str, table: object, kinds: Collection[str], check: Checker
) -> str | None:
    """Checks the name and the `kind` of a table whose other keys depend on its kind."""
    path = join_key(section, name)
    if not re.fullmatch(r"[\w.-]{1,100}", name):
        check.fault(path, 'a name may hold up to 100 letters, digits, "_", "-" and "."')
    if not isinstance(table, dict):
        check.fault(path, f"must be a table under [{section}.NAME], with kind and url")
        return None
    if "kind" not in table:
        check.fault(f"{path}.kind", f"is required; choose from {', '.join(kinds)}")
        return None
    kind: str | None = check.value(table["kind"], str, f"{path}.kind")
    if kind is not None and kind not in kinds:
        check.fault(f"{path}.kind", f'"{kind}" is not valid; {nearest(kind, kinds)}')
        return None
    return kind


def _check_pattern(path: str, pattern: str, source_names: list[str], check: Checker) -> None:
    source, slash, _ = pattern.partition("/")
    if is_glob(source):
        return
    if not slash:
        example = source_names[0] if len(source_names) == 1 else "*"
        check.fault(path, f'an id is source/queue; did you mean "{example}/{pattern}"?')
    elif source_names and source not in (*source_names, *_RESERVED):
        check.fault(path, f'there is no source "{source}"; {nearest(source, source_names)}')
