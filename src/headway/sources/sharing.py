"""Lets the kinds that search one URL in turn use one connection, and what it has seen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

_shared: ContextVar[dict[object, Any]] = ContextVar("shared")


@contextmanager
def sharing() -> Iterator[None]:
    things: dict[object, Any] = {}
    token = _shared.set(things)
    try:
        yield
    finally:
        _shared.reset(token)
        for thing in things.values():
            thing.close()


def shared(make: Callable[[str, float], C], url: str, timeout: float) -> C | None:
    """Inside `sharing`, the one such thing for that URL, which is closed at its end."""
    if (things := _shared.get(None)) is None:
        return None
    if (make, url) not in things:
        things[make, url] = make(url, timeout)
    thing: C = things[make, url]
    return thing
