"""The parameters of a Redis URL, which may have been written for any client."""

import re
from typing import Any

from redis import SSLConnection

from headway.sources.tls import concerns_tls, wants_tls

_PLAIN = {"host", "port", "path", "db", "username", "password", "connection_class"}
_SENTINEL = {"master_name", "sentinel_username", "sentinel_password"}
_TLS = {
    *("ssl_ca_certs", "ssl_ca_path", "ssl_ca_data", "ssl_certfile", "ssl_keyfile", "ssl_password"),
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_ciphers", "ssl_min_version"),
}
_OTHER_NAMES = {"virtual_host": "db", "database": "db", "user": "username"}
# As redis-py, Celery and the ssl module spell them.
_VERIFY = {"0": "none", "1": "optional", "2": "required"}


def for_our_client(given: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what only tunes another client. Raises ValueError rather than weaken TLS."""
    options = {_OTHER_NAMES.get(name, name): value for name, value in given.items()}
    switches = [wants_tls(name, options.pop(name)) for name in ("ssl", "tls") if name in options]
    if any(switches):
        options["connection_class"] = SSLConnection
    for name in filter(concerns_tls, options):
        if name not in _TLS:
            raise ValueError(
                f"has the TLS parameter {_shown(name)}, which Headway does not know; it takes "
                "ssl_ca_certs, ssl_certfile, ssl_keyfile, ssl_cert_reqs and ssl_check_hostname"
            )
        if options.get("connection_class") is not SSLConnection:
            raise ValueError(f"has the TLS parameter {name}, so it must start with rediss://")
    if "ssl_cert_reqs" in options:
        mode = options["ssl_cert_reqs"].lower().removeprefix("ssl.").removeprefix("cert_")
        options["ssl_cert_reqs"] = _VERIFY.get(mode, mode)
    if "db" in options:
        if not re.fullmatch(r"/?[0-9]*", database := str(options["db"])):
            raise ValueError("the database must be a number, as in redis://host:6379/0")
        options["db"] = int(database.lstrip("/") or 0)
    return {name: value for name, value in options.items() if name in _PLAIN | _SENTINEL | _TLS}


def _shown(name: str) -> str:
    return name if re.fullmatch(r"[\w\[\].-]{1,40}", name) else "of another client"
