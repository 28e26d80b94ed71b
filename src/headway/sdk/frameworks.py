"""The frameworks whose hooks the SDK knows, and `headway.instrument`, which picks one."""

import re
from importlib import import_module
from types import ModuleType

_ADAPTERS = {
    "celery.app.base.Celery": "headway.sdk.celery",
    "dramatiq.broker.Broker": "headway.sdk.dramatiq",
    "apscheduler.schedulers.base.BaseScheduler": "headway.sdk.schedulers.apscheduler",
    "rq.cron.CronScheduler": "headway.sdk.schedulers.rq_cron",
}
_RELEASES = {"Celery": ((5, 3), 5), "Dramatiq": ((1, 17), 2), "RQ": ((1, 16), 3)}
"""The first release, and the last major one."""


def instrument(app: object) -> None:
    """Report on a Celery app, a Dramatiq broker, an APScheduler scheduler or `rq.cron`.

    Calling it again is harmless.
    """
    # `rq cron` makes its scheduler itself, so a config file has only the module.
    kind = getattr(app, "CronScheduler", type(app)) if isinstance(app, ModuleType) else type(app)
    for cls in kind.__mro__:
        if adapter := _ADAPTERS.get(f"{cls.__module__}.{cls.__name__}"):
            import_module(adapter).instrument(app)
            return
    # An object may stand in for an app, as celery.current_app does.
    if current := getattr(app, "_get_current_object", None):
        instrument(current())
        return
    raise TypeError(
        "headway.instrument() takes a Celery app or a Dramatiq broker, or else an APScheduler 3 "
        f"scheduler or `rq.cron`, not {type(app).__name__}. "
        "For RQ, run `rq worker -w headway.rq.Worker`; in any other worker, use "
        "`with headway.job(...)`."
    )


def unknown_release(framework: str, version: str) -> str | None:
    """Why the SDK cannot follow a worker of this release; None if it can."""
    first, last = _RELEASES[framework]
    if first <= tuple(map(int, re.findall(r"\d+", version)[:2])) < (last + 1,):
        return None
    return f"it knows {framework} {first[0]}.{first[1]} to {last}.x, and this is {version}"
