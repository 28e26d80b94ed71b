"""What a verdict or an incident is about: a queue, a whole source, a cron or a scheduler."""

from typing import Literal, NamedTuple

SDK_SOURCE = "sdk"
"""The source of the queues that only reports tell of."""
CRON_SOURCE = "cron"
SCHEDULER_SOURCE = "scheduler"
WHOLE = "*"


class Target(NamedTuple):
    """It prints as the id that the API and the store use, such as "shop/mail"."""

    source: str
    name: str = WHOLE

    @classmethod
    def parse(cls, text: str) -> "Target":
        source, _, name = text.partition("/")
        return cls(source, name)

    @classmethod
    def cron(cls, name: str) -> "Target":
        return cls(CRON_SOURCE, name)

    @classmethod
    def scheduler(cls, name: str) -> "Target":
        return cls(SCHEDULER_SOURCE, name)

    @property
    def kind(self) -> Literal["queue", "source", "cron", "scheduler"]:
        if self.name == WHOLE:
            return "source"
        if self.source == SCHEDULER_SOURCE:
            return "scheduler"
        return "cron" if self.source == CRON_SOURCE else "queue"

    def __str__(self) -> str:
        return f"{self.source}/{self.name}"
