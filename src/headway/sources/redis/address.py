"""Redis URLs. An error never quotes any part of one, since that may be the password."""

import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.connection import parse_url

from headway.model.databases import unquoted
from headway.sources.redis.options import for_our_client

_BAD = "has a bad port or option; in a password, write / ? # [ ] as %2F %3F %23 %5B %5D"
# As Celery, Django's cache and Valkey's clients write them.
_SCHEMES = {
    **dict.fromkeys(("redis+socket", "socket"), "unix"),
    **dict.fromkeys(("valkey", "rediscluster", "redis+cluster"), "redis"),
    **dict.fromkeys(
        ("valkeys", "redisclusters", "rediss+cluster", "redis+ssl", "redis+tls"), "rediss"
    ),
}
_SENTINEL_OPTIONS = ("master_name", "sentinel_username", "sentinel_password")


@dataclass(frozen=True, repr=False)
class Address:
    """One server, and how to log in to it."""

    options: dict[str, Any]
    timeout: float

    @property
    def host(self) -> str:
        return str(self.options.get("host", "localhost"))

    @property
    def place(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return str(self.options.get("path") or f"{host}:{self.options.get('port', 6379)}")

    def but(self, **options: Any) -> "Address":
        return replace(self, options=self.options | options)

    def connection(self) -> Any:
        """Does not connect."""
        options: dict[str, Any] = self.options | {
            "socket_timeout": self.timeout,
            "socket_connect_timeout": self.timeout,
            "retry_on_timeout": False,
            "health_check_interval": 0,
            "decode_responses": False,
            "protocol": 2,
        }
        return options.pop("connection_class", redis.Connection)(**options)


@dataclass(frozen=True)
class Sentinels:
    addresses: tuple[Address, ...]
    master_name: str | None
    master: Address
    """All but its host and port."""


def parse(url: str, timeout: float) -> Address | Sentinels:
    """Raises ValueError with words for the user."""
    scheme, separator, rest = unquoted(url).partition("://")
    url = _SCHEMES.get(scheme.lower(), scheme.lower()) + separator + rest
    if url.startswith(("sentinel://", "sentinels://")):
        return _sentinels(url, timeout)
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("must start with redis://, rediss://, unix:// or sentinel://")
    if re.search(r";\s*\w+://", url):
        raise ValueError("lists several servers; give each a source of its own")
    options = {key: value for key, value in _options(url).items() if key not in _SENTINEL_OPTIONS}
    return _checked(Address(options, timeout))


def _sentinels(url: str, timeout: float) -> Sentinels:
    """As in Celery, the login and the database in such a URL are the master's."""
    urls = re.split(r";\s*(?=sentinels?://)", url.rstrip("; "))
    parts = [_options(each.replace("sentinel", "redis", 1)) for each in urls]
    options = {key: value for part in reversed(parts) for key, value in part.items()}
    name, username, password = (options.pop(key, None) for key in _SENTINEL_OPTIONS)
    master = _checked(Address(options, timeout))
    if any(re.search(r"[;,]", part.get("host", ";")) for part in parts):
        raise ValueError("must list each Sentinel as in sentinel://a:26379;sentinel://b:26379")
    login = master.but(username=username, password=password, db=0)
    addresses = (login.but(host=part["host"], port=part.get("port", 26379)) for part in parts)
    return Sentinels(tuple(addresses), name, master)


def _options(url: str) -> dict[str, Any]:
    if re.search(r"#.*@|\?[^=]*@", url):
        raise ValueError(_BAD)
    try:
        options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        raise ValueError(_BAD) from None
    if "path" not in options and not re.fullmatch(r"/?\d*/?", urlsplit(url).path):
        if "@" in urlsplit(url).path:
            raise ValueError(_BAD)
        raise ValueError("the database must be a number, as in redis://host:6379/0")
    return for_our_client(options)


def _checked(address: Address) -> Address:
    try:
        address.connection()
    except (TypeError, redis.RedisError):
        raise ValueError('has a value after "?" that the Redis client does not accept') from None
    return address
