"""The kinds of source. Each one's module is imported only when it is used."""

import pkgutil
import re
from collections import Counter
from typing import NamedTuple

from headway.model.databases import DRIVERS, POSTGRES, scheme_of
from headway.model.readings import SourceKind
from headway.sources.base import Source, SourceSettings, Unreadable, Unsure

REDIS_SCHEMES = (
    *("redis", "rediss", "unix", "sentinel", "sentinels"),
    *("valkey", "valkeys", "socket", "rediscluster", "redisclusters"),
)
SQL_SCHEMES = tuple(scheme for driver in DRIVERS for scheme in driver.schemes)
RABBITMQ_SCHEMES = ("http", "https", "amqp", "amqps", "pyamqp", "librabbitmq")


class Kind(NamedTuple):
    source: str
    schemes: tuple[str, ...]
    carries: tuple[str, ...] = ()
    """The systems that may run on it. It takes their reports, and their `kind` with its URLs."""
    has_hook: bool = False
    is_found_by_sql: bool = False
    """The search of the `sql` kind finds it too."""


def _library(source: str, schemes: tuple[str, ...] = SQL_SCHEMES) -> Kind:
    return Kind(f"headway.sources.{source}", schemes, is_found_by_sql=True)


KINDS = {
    "celery": Kind("headway.sources.celery.source:CelerySource", REDIS_SCHEMES, has_hook=True),
    "rq": Kind("headway.sources.rq.source:RqSource", REDIS_SCHEMES, has_hook=True),
    "sql": Kind("headway.sources.sql.source:SqlSource", SQL_SCHEMES),
    "rabbitmq": Kind(
        "headway.sources.rabbitmq.source:RabbitSource", RABBITMQ_SCHEMES, ("celery", "dramatiq")
    ),
    "dramatiq": Kind(
        "headway.sources.dramatiq.source:DramatiqSource", REDIS_SCHEMES, has_hook=True
    ),
    "bullmq": Kind("headway.sources.bull.source:BullMqSource", REDIS_SCHEMES),
    "bull": Kind("headway.sources.bull.source:BullSource", REDIS_SCHEMES),
    "sidekiq": Kind("headway.sources.sidekiq.source:SidekiqSource", REDIS_SCHEMES),
    "streams": Kind("headway.sources.streams.source:StreamsSource", REDIS_SCHEMES),
    "procrastinate": _library("procrastinate:ProcrastinateSource", POSTGRES.schemes),
    "django-tasks": _library("django_tasks:DjangoTasksSource"),
    "pg-boss": _library("pg_boss:PgBossSource", POSTGRES.schemes),
    "laravel": _library("sql.known.libraries:Laravel"),
    "delayed-job": _library("sql.known.libraries:DelayedJob"),
    "good-job": _library("sql.known.libraries:GoodJob", POSTGRES.schemes),
    "solid-queue": _library("sql.known.libraries:SolidQueue"),
    "oban": _library("sql.known.libraries:Oban"),
    "river": _library("sql.known.libraries:River"),
    "symfony-messenger": _library("sql.known.libraries:SymfonyMessenger"),
    "graphile-worker": _library("sql.known.libraries:GraphileWorker", POSTGRES.schemes),
}


def reader_of(kind: str, url: str) -> str:
    """The kind that reads a system at a URL: "rabbitmq" for Celery at an amqp:// one."""
    return next((name for name in kinds_at(url) if kind in KINDS[name].carries), kind)


def kind_of(name: str) -> SourceKind:
    kind = KINDS.get(name, Kind("", ()))
    is_table = not set(SQL_SCHEMES).isdisjoint(kind.schemes)
    return SourceKind(name, (name, *kind.carries), is_table, kind.has_hook)


def source_type(kind: str, url: str = "") -> type[Source]:
    found: type[Source] = pkgutil.resolve_name(KINDS[reader_of(kind, url)].source)
    return found


def open_source(settings: SourceSettings, timeout: float) -> Source:
    """Does not connect."""
    return source_type(settings.kind, settings.url)(settings, timeout)


def url_problem(url: str) -> str | None:
    """Why a bare URL can never work. Does not connect."""
    if not (kinds := kinds_at(url)):
        schemes = dict.fromkeys(scheme for kind in KINDS.values() for scheme in kind.schemes)
        return f"the URL must start with one of {', '.join(f'{s}://' for s in schemes)}"
    settings = source_type(kinds[0]).settings_type(kind=kinds[0], url=url)
    return dict(settings.problems()).get("url")


def discover(url: str, timeout: float, explain: bool = False) -> dict[str, SourceSettings]:
    """All that lives at a bare URL, by source name. Raises Unreadable.

    With `explain`, a search that can say why it has found nothing raises Unsure.
    """
    if problem := url_problem(url):
        raise Unreadable(problem)
    sources: list[SourceSettings] = []
    for kind in kinds_at(url):
        try:
            sources += (
                () if KINDS[kind].is_found_by_sql else source_type(kind).discover(url, timeout)
            )
        except Unsure:
            if explain:
                raise
    found: dict[str, SourceSettings] = {}
    of_kind = Counter(settings.kind for settings in sources)
    for settings in sources:
        is_alone = of_kind[settings.kind] == 1
        wanted = settings.name_alone() if is_alone else settings.name_among_several()
        name = re.sub(r"[^A-Za-z0-9_]+", "-", wanted).strip("-") or settings.kind
        found[f"{name}-{len(found) + 1}" if name in found else name] = settings
    return found


def kinds_at(url: str) -> list[str]:
    return [name for name, kind in KINDS.items() if scheme_of(url) in kind.schemes]
