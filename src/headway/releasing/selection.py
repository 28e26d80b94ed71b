"""Which dead jobs are meant."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from fnmatch import fnmatchcase

from msgspec import Struct

from headway.model.durations import parse_duration
from headway.model.error_text import error_type
from headway.model.quarantine import DeadJob
from headway.model.settings import UnusableInput
from headway.model.wording import printable


class Selection(Struct, frozen=True):
    """A job must fit all that is given."""

    queue: str | None = None
    task: str | None = None
    error: str | None = None
    since: float | None = None
    until: float | None = None
    """The last death that a preview showed. A job that died later has not been reviewed."""

    def may_be_in(self, source: str) -> bool:
        named, slash, _ = (self.queue or "").partition("/")
        return not slash or fnmatchcase(source, named)

    def has_queue(self, queue_id: str) -> bool:
        if self.queue in (None, queue_id, queue_id.partition("/")[2]):
            return True
        return fnmatchcase(queue_id, self.queue or "")

    def fits(self, job: DeadJob) -> bool | None:
        """None if it may, but the system has not kept what would tell."""
        if self.until is not None and (job.dead_at or 0) > self.until:
            return False
        answers: list[bool | None] = []
        if self.task:
            answers.append(_is(job.task, self.task) if job.task else None)
        if self.error:
            answers.append(is_error(job.error, self.error) if job.error else None)
        if self.since is not None:
            answers.append(job.dead_at >= self.since if job.dead_at else None)
        return False if False in answers else None if None in answers else True


def kind_of_error(error: str | None) -> str | None:
    return error_type(error) or error if error else None


def parse_since(text: str, now: float, zone: tzinfo | None = None) -> float:
    """A duration before now, or a time. One with no offset is in `zone`, by default the local."""
    text = text.strip()
    with suppress(ValueError):
        return now - parse_duration(text)
    # In a URL, the plus of an offset has become a space.
    written = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text)
    with suppress(ValueError, OverflowError, OSError):
        moment = datetime.fromisoformat(re.sub(r" ?UTC$", "Z", written))
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    raise UnusableInput(
        f'since: "{printable(text[:60])}" is neither a duration, such as "2h", nor a time, '
        'such as "2026-03-01 14:30" or "2026-03-01T14:30:00Z"'
    )


def _is(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def is_error(error: str, pattern: str) -> bool:
    """By its whole text or by its type, with or without the module."""
    kind = kind_of_error(error) or ""
    names = (error, kind, kind.rpartition(".")[2])
    return any(_is(name.casefold(), pattern.casefold()) for name in names)
