"""The templates' filters: figures, times and names as the pages say them."""

from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import quote

from markupsafe import Markup

from headway.model.causes import row_of
from headway.model.durations import say_duration
from headway.model.targets import Target
from headway.model.wording import (
    counted,
    say_count,
    say_marked_rate,
    say_oldest,
    say_relative,
    say_share,
)
from headway.releasing.selection import kind_of_error
from headway.web.pages.task_words import TASK_FILTERS


def link_to(target: str) -> str:
    """The page of a target. Names go in the query: in a path, proxies would alter some."""
    parsed = Target.parse(target)
    if parsed.kind == "source":
        return f"?q={quote(parsed.source)}/"
    if parsed.kind == "scheduler":
        return f"?q={quote(target)}"
    return (
        f"cron?name={quote(parsed.name)}" if parsed.kind == "cron" else f"queue?id={quote(target)}"
    )


def words(name: str) -> str:
    return name.replace("_", " ")


def cause(name: str) -> str:
    return row_of(name).label


def clock(moment: datetime | float) -> Markup:
    """In UTC. The page's script puts it in the reader's own zone."""
    utc = datetime.fromtimestamp(_seconds(moment), UTC)
    return Markup('<time datetime="{0:%FT%TZ}">{0:%d %b %H:%M:%S} UTC</time>').format(utc)


def between(moment: datetime | float, other: datetime | float) -> str:
    return say_duration(max(1, round(abs(_seconds(moment) - _seconds(other)))))


def relative(moment: datetime | float, now: float) -> str:
    return say_relative(_seconds(moment) - now)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def with_code(text: str) -> Markup:
    """What is between backticks is set as code. All of it stays text."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else part for n, part in parts)


def _seconds(moment: datetime | float) -> float:
    return moment.timestamp() if isinstance(moment, datetime) else moment


FILTERS: dict[str, Callable[..., object]] = {
    "between": between,
    "cause": cause,
    "clock": clock,
    "counted": counted,
    "duration": say_duration,
    "jobs": say_count,
    "kind_of_error": kind_of_error,
    "link_to": link_to,
    "oldest": say_oldest,
    "rate": say_marked_rate,
    "relative": relative,
    "sentence": sentence,
    "share": say_share,
    "with_code": with_code,
    "words": words,
    **TASK_FILTERS,
}
