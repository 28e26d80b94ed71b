"""An AMQP connection. The management API cannot move a message in one step, and AMQP can."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import amqp

from headway.sources.base import Unreadable
from headway.sources.rabbitmq.settings import RabbitSettings, address
from headway.writers.base import OutOfReach

_PORTS = {"amqp": 5672, "pyamqp": 5672, "amqps": 5671}
_BESIDE_MANAGEMENT = {("http", 15672): "amqp", ("https", 15671): "amqps"}


class AmqpLink:
    def __init__(self, settings: RabbitSettings, vhost: str, timeout: float) -> None:
        """Does not connect."""
        url, login = urlsplit(settings.url.strip()), address(settings.url, settings.management_url)
        if url.scheme in _PORTS:
            scheme, port = url.scheme, url.port or _PORTS[url.scheme]
        elif beside := _BESIDE_MANAGEMENT.get((url.scheme, url.port or 0)):
            scheme, port = beside, _PORTS[beside]
        else:
            # Beside another port, the usual one may well belong to another broker.
            raise OutOfReach(
                "dead jobs are reached over AMQP, whose port Headway cannot tell. Set write_url "
                "to the broker's amqp:// URL, and management_url to its management API"
            )
        name = url.hostname or ""
        host = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        self.timeout, self._place = timeout, f"RabbitMQ at {host}"
        tls = {
            "cert_reqs": ssl.CERT_REQUIRED,
            "ca_certs": settings.ca_file,
            "server_hostname": name,
        }
        self._connection = amqp.Connection(
            host,
            login.user,
            login.password,
            login_method="PLAIN",
            virtual_host=vhost,
            ssl=scheme == "amqps" and tls,
            connect_timeout=timeout,
            read_timeout=timeout,
            write_timeout=timeout,
        )

    def channel(self) -> Any:
        self._connection.connect()
        channel = self._connection.channel()
        channel.auto_decode = False
        return channel

    @contextmanager
    def talking(self) -> Iterator[None]:
        """Raises Unreadable, and then the connection is closed."""
        try:
            yield
        except (amqp.AMQPError, OSError) as error:
            self._connection.collect()
            if isinstance(error, amqp.AccessRefused):
                why = f"permission denied: {error.reply_text}; see write_url"
                raise OutOfReach(f"{self._place}: {why}", "permission denied") from None
            raise Unreadable(f"{self._place}: {error or type(error).__name__}") from None

    def close(self) -> None:
        with suppress(Unreadable), self.talking():
            self._connection.close()
