"""Tells whether background work is really getting done, and if not, why.

These names are the SDK. Each is imported on first use, so `import headway` costs almost nothing.
"""

import sys

TYPE_CHECKING = False  # Type checkers honour the name, and `typing` is slow to import.
if TYPE_CHECKING:
    from headway.sdk.blocks import dependency, done, job, ref
    from headway.sdk.canary import canary_check
    from headway.sdk.cron.block import cron
    from headway.sdk.cron.run import Skipped
    from headway.sdk.drill import drill
    from headway.sdk.frameworks import instrument

__all__ = [
    "Skipped",
    "canary_check",
    "cron",
    "dependency",
    "done",
    "drill",
    "instrument",
    "job",
    "ref",
]

_MODULES = {
    "Skipped": "cron.run",
    "canary_check": "canary",
    "cron": "cron.block",
    "dependency": "blocks",
    "done": "blocks",
    "drill": "drill",
    "instrument": "frameworks",
    "job": "blocks",
    "ref": "blocks",
}

if not TYPE_CHECKING:  # Otherwise a misspelt name would pass the user's type check.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'headway' has no attribute {name!r}")
        try:
            value = getattr(__import__(f"headway.sdk.{_MODULES[name]}", fromlist=[name]), name)
        except (ImportError, PermissionError) as error:
            if _MODULES[name] != "blocks":
                raise
            # The process has changed to a user who cannot read all of Python. Its jobs must run.
            advice = f"Use `from headway import {name}` before the process changes its user."
            print(f"headway.{name} does nothing ({error}). {advice}", file=sys.stderr)
            value = _Unwatched
        globals()[name] = value
        return value


class _Unwatched:
    """Stands in for `job`, `dependency`, `done` and `ref`."""

    def __init__(self, *arguments: object, **options: object) -> None: ...

    def __enter__(self) -> None: ...

    def __exit__(self, *outcome: object) -> None: ...

    async def __aenter__(self) -> None: ...

    async def __aexit__(self, *outcome: object) -> None: ...

    def __call__(self, function: object) -> object:
        return function
