"""What is known of a queue's canaries."""

from typing import Literal

from msgspec import Struct

Stage = Literal["sending", "waiting", "running", "checking", "writing", "done"]
"""Where the canary now out is, or where the last one ended."""

Depth = Literal["pickup", "result"]
"""A worker ran it; or it also ran the application's checks and wrote its result."""


class Canary(Struct, frozen=True, omit_defaults=True):
    stage: Stage
    due_at: float | None = None
    """When the first canary since the last success was sent, or failed to be; else None."""
    succeeded_at: float | None = None
    depth: Depth | None = None
    """How much the last success proved."""
    stages_s: dict[str, float] = {}
    """For the last one that came back: seconds from "enqueued" to "picked_up", "run", "written"."""
    error: str | None = None
    """Why the last one failed, in one short line."""
    failed_checks: dict[str, str] = {}
    """The error's type for each check that failed in the last one that came back."""


class CanaryStatus(Struct, frozen=True):
    since_success_s: float | None
    stage: Stage
    depth: Depth | None
    stages_s: dict[str, float] = {}
    error: str | None = None
    failed_checks: dict[str, str] = {}
