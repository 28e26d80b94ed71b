"""The settings of a RabbitMQ source, and the way from any of its URLs to the management API."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from headway.model.databases import unquoted
from headway.model.durations import Duration
from headway.sources.base import SourceSettings
from headway.sources.rabbitmq.tls import tls_options

DEFAULT_LAG_S = 10.0
"""Queues and channels emit statistics every 5 s, and the management plugin collects every 5 s."""

# For each scheme: its usual port, and the scheme and port of the management API beside it.
_AMQP = {
    "amqp": (5672, "http", 15672),
    "pyamqp": (5672, "http", 15672),
    "librabbitmq": (5672, "http", 15672),
    "amqps": (5671, "https", 15671),
}


class Address(NamedTuple):
    base: str
    """The management API's URL, with no login and without /api."""
    user: str
    password: str
    vhost: str | None


class RabbitSettings(SourceSettings, frozen=True, kw_only=True):
    vhost: str | None = None
    write_url: str = ""
    management_url: str | None = None
    ca_file: str | None = None
    lag: Duration = DEFAULT_LAG_S
    consumer_timeout: Duration | None = None
    queues: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    dead_letters: dict[str, str] = {}  # noqa: RUF012

    def problems(self) -> Iterator[tuple[str, str]]:
        vhosts = set()
        for key in ("url", "write_url") if self.write_url else ("url",):
            try:
                vhosts.add(addresses(getattr(self, key), self.management_url)[0].vhost)
            except ValueError as error:
                yield key, str(error)
        if len(vhosts) > 1 and not self.vhost:
            yield "write_url", "does not name the same virtual host as url; set vhost"
        if self.vhost == "":
            yield "vhost", 'cannot be empty; the default virtual host is "/"'
        if "" in self.queues:
            yield "queues", "a queue's name cannot be empty"

    def name_alone(self) -> str:
        return self.name_among_several()

    def name_among_several(self) -> str:
        return f"{self.kind}-{self.vhost or ''}"


def addresses(url: str, management_url: str | None = None) -> list[Address]:
    """Celery lists the nodes of a cluster with semicolons. Any of them can tell of all."""
    return [address(each, management_url) for each in _nodes(url)]


def tls_of(url: str) -> dict[str, str]:
    return tls_options(urlsplit(_nodes(url)[0]).query) or {}


def _nodes(url: str) -> list[str]:
    return re.split(r";\s*(?=\w+://)", unquoted(url).rstrip(";"))


def address(url: str, management_url: str | None = None) -> Address:
    """Raises ValueError with words that quote no part of a password."""
    given = _split(url)
    if management_url:
        api = _split(management_url)
        if api.scheme in _AMQP or api.username:
            raise ValueError("management_url must be like https://HOST:PORT; the login goes in url")
    else:
        api = _management_beside(given) if given.scheme in _AMQP else given
    if api.port in (5671, 5672):
        raise ValueError(f"{api.port} is the port for AMQP; the management API's is 1{api.port}")
    path = api.path.partition("/api/")[0].rstrip("/").removesuffix("/api")
    return Address(
        f"{api.scheme}://{api.netloc.rpartition('@')[2]}{path}",
        unquote(given.username or "guest"),
        unquote(given.password or "") if given.username else "guest",
        (unquote(given.path[1:]) or "/") if given.scheme in _AMQP else None,
    )


def _split(url: str) -> SplitResult:
    bad = ValueError("must name one host and port; in a password, write / ? # as %2F %3F %23")
    try:
        parts = urlsplit(unquoted(url))
        _ = parts.port
    except ValueError:
        raise bad from None
    if parts.scheme in ("amqp+ssl", "pyamqp+ssl"):
        parts = parts._replace(scheme="amqps")
    if parts.scheme not in ("http", "https", *_AMQP):
        raise ValueError("must start with http://, https://, amqp:// or amqps://")
    if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        raise bad
    # Celery keeps `broker_use_ssl` apart from the URL, where only the port shows it.
    if tls_options(parts.query) is not None or (parts.scheme in _AMQP and parts.port == 5671):
        return parts._replace(scheme="amqps" if parts.scheme in _AMQP else "https")
    return parts


def _management_beside(amqp: SplitResult) -> SplitResult:
    usual, scheme, port = _AMQP[amqp.scheme]
    host = f"[{amqp.hostname}]" if ":" in (amqp.hostname or "") else amqp.hostname
    # Beside another port, the usual one may well belong to another broker.
    if amqp.port not in (None, usual):
        raise ValueError(
            f"Headway reads RabbitMQ's management API, and cannot tell its port from {amqp.port}. "
            f"Give that API's URL instead, as in {scheme}://USER:PASSWORD@{host}:{port}, or add "
            "it to the source as management_url"
        )
    return urlsplit(f"{scheme}://{host}:{port}")
