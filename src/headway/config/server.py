"""The [server] table."""

import ipaddress
import socket
from collections.abc import Iterator
from typing import Literal
from urllib.parse import urlsplit

from headway.alerts.channel import url_problems
from headway.model import logs_url
from headway.model.databases import POSTGRES, driver_for
from headway.model.durations import Duration
from headway.model.settings import Settings

FASTEST_POLL = 0.05


class ServerSettings(Settings, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8460"
    store: str = "sqlite:///headway.db"
    redis: str | None = None
    poll: Duration = 5.0
    sweep: Duration = 40.0
    token: str | None = None
    report_token: str | None = None
    auth: Literal["token", "proxy"] = "token"
    ping_key: str | None = None
    hosts: tuple[str, ...] = ()
    public_url: str | None = None
    heartbeat_url: str | None = None
    logs_url: str | None = None

    @property
    def link(self) -> str:
        """What the links in alerts begin with."""
        if self.public_url:
            return self.public_url.rstrip("/")
        host, port = parse_address(self.listen)
        is_anywhere = host in ("0.0.0.0", "::")
        return f"http://{socket.gethostname()}:{port}" if is_anywhere else f"http://{self.listen}"

    @property
    def own_hosts(self) -> tuple[str, ...]:
        return (*self.hosts, urlsplit(self.public_url).netloc) if self.public_url else self.hosts

    def problems(self) -> Iterator[tuple[str, str]]:
        try:
            parse_address(self.listen)
        except ValueError as error:
            yield "listen", str(error)
        if not self.store.startswith("sqlite:///") and driver_for(self.store) is not POSTGRES:
            yield "store", "must start with sqlite:/// or postgresql://"
        if self.redis and not self.redis.startswith(("redis://", "rediss://", "unix://")):
            yield "redis", "must start with redis://, rediss:// or unix://"
        if self.poll < FASTEST_POLL:
            yield "poll", "must be at least 50ms"
        for key, token in (("token", self.token), ("report_token", self.report_token)):
            if token == "":
                yield key, "is empty; leave the key out to run without a token"
            elif token and not all("!" <= character <= "~" for character in token):
                yield key, "must be printable ASCII with no spaces, as it travels in a header"
        if self.report_token and self.report_token == self.token:
            yield "report_token", "must differ from token, or workers could do everything"
        if any("/" in host for host in self.hosts):
            yield "hosts", 'must hold bare names, such as "headway.example.com"'
        for key, url in (("public_url", self.public_url), ("heartbeat_url", self.heartbeat_url)):
            if url is not None:
                yield from url_problems(key, url)
        if self.logs_url is not None:
            yield from (("logs_url", problem) for problem in logs_url.problems(self.logs_url))
        if set(self.public_url or "") & set("@?#|<>"):
            yield "public_url", 'must be a bare address, such as "https://headway.example.com"'


def parse_address(text: str) -> tuple[str, int]:
    """Split HOST:PORT, where an IPv6 host is in brackets."""
    try:
        address = urlsplit(f"//{text}")
        if address.hostname and address.port is not None and not address.path:
            return address.hostname, address.port
    except ValueError:
        pass
    raise ValueError(f'"{text}" is not HOST:PORT, such as "127.0.0.1:8460"')


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
