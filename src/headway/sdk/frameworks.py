"""`headway.instrument`: finds which framework an object belongs to."""

from importlib import import_module

_ADAPTERS = {
    "celery.app.base.Celery": "headway.sdk.celery",
    "dramatiq.broker.Broker": "headway.sdk.dramatiq",
}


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
