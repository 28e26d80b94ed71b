"""What crons need to know of the queue in which a run waits."""

from collections.abc import Callable
from typing import NamedTuple

from headway.model.limits import DEFAULT_WAIT


class QueueView(NamedTuple):
    id: str
    wait_limit_s: float = DEFAULT_WAIT.critical
    oldest_at: float | None = None
    """No job that was ready before this instant still waits. None if that cannot be told."""
    is_draining: bool = False
    """Its backlog is being worked off, which is no reason to tell anybody."""
    verdict_lag_s: float = 0.0
    """How long after a job passes the limit the queue's own incident may come."""


FindQueue = Callable[[str, str | None, str], QueueView]
"""From a system, the source if the sender named one, and the queue's name."""


def unwatched(system: str, source: str | None, name: str) -> QueueView:
    return QueueView(name)
