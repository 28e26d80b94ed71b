"""The TLS parameters of an AMQP URL, as the clients of Erlang, Celery and pika write them."""

from urllib.parse import parse_qsl

from headway.sources.tls import concerns_tls, wants_tls

# By the name that urllib3 gives each.
_NAMES = {
    "ca_certs": ("cacertfile", "ssl_ca_certs", "ca_certs", "cafile"),
    "cert_file": ("certfile", "ssl_certfile"),
    "key_file": ("keyfile", "ssl_keyfile"),
    "server_hostname": ("server_name_indication", "ssl_server_hostname"),
    "cert_reqs": ("verify", "ssl_cert_reqs", "cert_reqs"),
}
_VERIFY = {
    **dict.fromkeys(("verify_peer", "cert_required", "required", "true"), "CERT_REQUIRED"),
    **dict.fromkeys(("cert_optional", "optional"), "CERT_REQUIRED"),
    **dict.fromkeys(("verify_none", "cert_none", "none", "false"), "CERT_NONE"),
}


def tls_options(query: str) -> dict[str, str] | None:
    """None if the parameters do not ask for TLS. Raises ValueError rather than leave one out."""
    options, is_wanted = {}, False
    for name, value in parse_qsl(query):
        if name in ("ssl", "tls"):
            is_wanted |= wants_tls(name, value)
        elif ours := next((ours for ours, names in _NAMES.items() if name in names), None):
            options[ours] = value
        elif concerns_tls(name):
            raise ValueError(
                "has a TLS parameter that Headway does not know; it takes cacertfile, certfile, "
                "keyfile, verify and server_name_indication"
            )
    if "cert_reqs" in options:
        if not (mode := _VERIFY.get(options["cert_reqs"].lower().removeprefix("ssl."))):
            raise ValueError("must have verify=verify_peer or verify=verify_none")
        options["cert_reqs"] = mode
    return options if options or is_wanted else None
