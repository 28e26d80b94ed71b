"""Tells whether background work is really getting done, and if not, why.

These names are the SDK. Each is imported on first use, so `import headway` costs almost nothing.
"""

TYPE_CHECKING = False  # Type checkers honour the name, and `typing` is slow to import.
if TYPE_CHECKING:
    from headway.sdk.blocks import dependency, done, job
    from headway.sdk.canary import canary_check
    from headway.sdk.cron.block import cron
    from headway.sdk.cron.run import Skipped
    from headway.sdk.drill import drill
    from headway.sdk.frameworks import instrument

__all__ = ["Skipped", "canary_check", "cron", "dependency", "done", "drill", "instrument", "job"]

_MODULES = {
    "Skipped": "cron.run",
    "canary_check": "canary",
    "cron": "cron.block",
    "dependency": "blocks",
    "done": "blocks",
    "drill": "drill",
    "instrument": "frameworks",
    "job": "blocks",
}

if not TYPE_CHECKING:  # Otherwise a misspelt name would pass the user's type check.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'headway' has no attribute {name!r}")
        module = __import__(f"headway.sdk.{_MODULES[name]}", fromlist=[name])
        value = globals()[name] = getattr(module, name)
        return value
