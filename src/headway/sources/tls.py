"""What the parameters of any URL say of TLS. One that concerns it is never left out."""

import re

_ABOUT_TLS = re.compile(
    r"ssl|tls|cert|cipher|verif|secure|trust|sni\b|server_?name|key_?(file|store)|ca_?(file|path)"
    r"|unauthorized|check_hostname|^(ca|key)$",
    re.IGNORECASE,
)
_ANSWERS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


def concerns_tls(name: str) -> bool:
    return _ABOUT_TLS.search(name) is not None


def wants_tls(name: str, value: object) -> bool:
    """For a switch such as `ssl=true`. Raises ValueError."""
    if (answer := _ANSWERS.get(str(value).lower())) is None:
        raise ValueError(f"has a parameter {name} that is neither true nor false")
    return answer
