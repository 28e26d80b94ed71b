"""One HTTP request to a receiver, and what its answer means for a retry."""

import ipaddress
import logging
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass

import urllib3

from headway.alerts.channel import Undelivered
from headway.model.durations import say_duration

LONGEST_WAIT_S = 6 * 3600
_PASSING = (407, 408, 425, 429)

# Its warnings quote whole URLs, and ours are secrets.
logging.getLogger("urllib3").setLevel(logging.ERROR)


def post_json(
    url: str, body: bytes, timeout: float, headers: Mapping[str, str] | None = None
) -> None:
    request("POST", url, timeout, body, {"Content-Type": "application/json", **(headers or {})})


def request(
    method: str,
    url: str,
    timeout: float,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    read: int = 0,
    direct: bool = False,
) -> bytes:
    """Returns up to `read` bytes of the answer. Raises Undelivered unless it is 2xx.

    Unless it is `direct`, it goes through the proxy that the environment names.
    """
    login, _, host = urlsplit(url).netloc.rpartition("@")
    own = urllib3.make_headers(
        user_agent="Headway",
        basic_auth=unquote(login) or None,
        basic_auth_encoding="utf-8",
    )
    proxy = None if direct else _proxy_for(url)
    if proxy:
        host += f", through the proxy {proxy.rpartition('@')[2]}"
    try:
        with (
            _pool(proxy) as pool,
            pool.request(
                method,
                # A proxy is sent the whole URL, and would log the login.
                url.replace(f"//{login}@", "//", 1),
                body=body,
                headers={**own, **(headers or {})},
                timeout=timeout,
                retries=False,
                preload_content=False,
            ) as reply,
        ):
            if not 200 <= reply.status < 300:
                raise _refusal(reply)
            return reply.read(read) if read else b""
    except urllib3.exceptions.HTTPError as error:
        raise Undelivered(f"{host}: {_reason(error, timeout)}") from None


def _proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies_environment()
    proxy, host = proxies.get(parts.scheme), parts.hostname or ""
    place = f"{host}:{parts.port}" if parts.port else host
    if not proxy or proxy_bypass(place):
        return None
    # curl and requests take networks in NO_PROXY, and the standard library does not.
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _pool(proxy: str | None) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager()
    login = unquote(urlsplit(proxy).netloc.rpartition("@")[0]) or None
    return urllib3.ProxyManager(proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=login))


def _refusal(reply: urllib3.BaseHTTPResponse) -> Undelivered:
    if reply.status < 400:
        reason = f"HTTP {reply.status}: redirects are not followed; give the final URL"
        return Undelivered(reason, permanent=True)
    reason = f"HTTP {reply.status} {reply.read(2000).decode(errors='replace')}"
    if reply.status < 500 and reply.status not in _PASSING:
        return Undelivered(reason, permanent=True)
    try:
        wait = urllib3.Retry().get_retry_after(reply) or 0.0
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        wait = 0.0
    return Undelivered(reason, wait=min(wait, LONGEST_WAIT_S))


def _reason(error: BaseException, timeout: float) -> str:
    """urllib3 wraps the system's plain words in several layers of its own."""
    while inner := error.__cause__:
        error = inner
    if isinstance(error, TimeoutError):
        return f"no answer within {say_duration(timeout)}"
    return getattr(error, "strerror", None) or str(error)
