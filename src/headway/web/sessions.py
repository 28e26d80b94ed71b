"""The login cookie. It is signed with the token, so any server with that token accepts it."""

import hmac
import re

COOKIE = "headway_session"
LIFETIME_S = 14 * 86400


def new_session(token: str, now: float) -> str:
    expiry = str(int(now) + LIFETIME_S)
    return f"{expiry}.{_signature(token, expiry)}"


def is_session(cookie: str, token: str, now: float) -> bool:
    found = re.fullmatch(r"([0-9]{1,12})\.([0-9a-f]{64})", cookie)
    if found is None or int(found[1]) <= now:
        return False
    return hmac.compare_digest(found[2], _signature(token, found[1]))


def _signature(token: str, expiry: str) -> str:
    return hmac.new(token.encode(), f"headway session {expiry}".encode(), "sha256").hexdigest()
