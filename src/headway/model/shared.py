"""What one target's trouble may have in common with that of others. Alerts are grouped by it."""

from typing import Literal

from msgspec import Struct

SharedKind = Literal[
    "queue", "task", "scheduler", "host", "workers", "source", "dependency", "release"
]
Tie = Literal["certain", "likely", "possible"]


class Shared(Struct, frozen=True, omit_defaults=True):
    """Problems that name an equal one may be one fault, and are then sent as one message.

    A queue whose work is held up names Shared("queue", its id), and a queue in which one task
    fails names Shared("task", that task). A cron that sees the same fault names the same.
    """

    kind: SharedKind
    name: str
    """A queue's id, or the name of one task, scheduler, host, worker and so on."""
    tie: Tie = "certain"
    """It is certain if the thing is known to be at fault.

    If it is likely, two problems that begin close together are taken for one.
    If it is possible, only many problems that begin close together are.
    """
    symptom: str = ""
    """Where it is not certain, only problems of the same sort are tied."""
