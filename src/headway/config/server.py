"""The [server] table."""

import ipaddress
from collections.abc import Iterator
from urllib.parse import urlsplit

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
    ping_key: str | None = None
    hosts: tuple[str, ...] = ()

    def problems(self) -> Iterator[tuple[str, str]]:
        try:
            parse_address(self.listen)
        except ValueError as error:
            yield "listen", str(error)
        if not self.store.startswith(("sqlite:///", "postgresql://", "postgres://", "postgresql+")):
            yield "store", "must start with sqlite:/// or postgresql://"
        if self.redis and not self.redis.startswith(("redis://", "rediss://", "unix://")):
            yield "redis", "must start with redis://, rediss:// or unix://"
        if self.poll < FASTEST_POLL:
            yield "poll", "must be at least 50ms"
        if self.token == "":
            yield "token", "is empty; leave the key out to run without a token"
        elif self.token and not all("!" <= character <= "~" for character in self.token):
            yield "token", "must be printable ASCII with no spaces, as it travels in a header"
        if any("/" in host for host in self.hosts):
            yield "hosts", 'must hold bare names, such as "headway.example.com"'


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
        return host == "localhost"
