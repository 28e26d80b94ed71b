"""The frameworks whose hooks the SDK knows, and `headway.instrument`, which picks one."""

import re
from importlib import import_module

_ADAPTERS = {
    "celery.app.base.Celery": "headway.sdk.celery",
    "dramatiq.broker.Broker": "headway.sdk.dramatiq",
}
_RELEASES = {"Celery": ((5, 3), 5), "Dramatiq": ((1, 17), 2), "RQ": ((1, 16), 3)}
"""The first release, and the last major one."""


def instrument(app: object) -> None:
    """Report on the jobs of a Celery app or a Dramatiq broker. Calling it again is harmless."""
    for cls in type(app).__mro__:
        if adapter := _ADAPTERS.get(f"{cls.__module__}.{cls.__name__}"):
            import_module(adapter).instrument(app)
            return
    # An object may stand in for an app, as celery.current_app does.
    if current := getattr(app, "_get_current_object", None):
        instrument(current())
        return
    raise TypeError(
        f"headway.instrument() takes a Celery app or a Dramatiq broker, not {type(app).__name__}. "
        "For RQ, run `rq worker -w headway.rq.Worker`; in any other worker, use "
        "`with headway.job(...)`."
    )


def unknown_release(framework: str, version: str) -> str | None:
    """Why the SDK cannot follow a worker of this release; None if it can."""
    first, last = _RELEASES[framework]
    if first <= tuple(map(int, re.findall(r"\d+", version)[:2])) < (last + 1,):
        return None
    return f"it knows {framework} {first[0]}.{first[1]} to {last}.x, and this is {version}"
