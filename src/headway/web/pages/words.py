"""The templates' filters: figures, times and names as the pages say them."""

from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import quote

from markupsafe import Markup

from headway.model.durations import say_duration
from headway.model.figures import Quality
from headway.model.wording import MARKS, counted, say_count, say_oldest, say_rate

_CAUSES = {
    "dependency": "dependency failing",
    "failing": "jobs failing",
    "poison": "poison job",
    "orphaned": "orphaned job",
    "no_consumer": "no worker",
    "hung": "jobs hung",
    "unreadable": "cannot be read",
}


def link_to(target: str) -> str:
    """The page of a queue or of "cron/NAME". In a path, proxies and browsers would alter a name."""
    source, _, name = target.partition("/")
    if source == "cron":
        return f"cron?name={quote(name)}"
    return f"?q={quote(source)}/" if name == "*" else f"queue?id={quote(target)}"


def words(name: str) -> str:
    return name.replace("_", " ")


def cause(name: str) -> str:
    return _CAUSES.get(name) or words(name)


def rate(per_minute: float | None, quality: Quality = "exact") -> str:
    return "?" if per_minute is None else MARKS[quality] + say_rate(per_minute)


def clock(moment: datetime | float) -> Markup:
    """In UTC. The page's script puts it in the reader's own zone."""
    utc = datetime.fromtimestamp(_seconds(moment), UTC)
    return Markup('<time datetime="{0:%FT%TZ}">{0:%d %b %H:%M:%S} UTC</time>').format(utc)


def between(moment: datetime | float, other: datetime | float) -> str:
    return say_duration(max(1, round(abs(_seconds(moment) - _seconds(other)))))


def relative(moment: datetime | float, now: float) -> str:
    distance = between(moment, now)
    return f"in {distance}" if _seconds(moment) > now else f"{distance} ago"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def _seconds(moment: datetime | float) -> float:
    return moment.timestamp() if isinstance(moment, datetime) else moment


FILTERS: dict[str, Callable[..., object]] = {
    "duration": say_duration,
    "jobs": say_count,
    "oldest": say_oldest,
    **{f.__name__: f for f in (between, cause, clock, counted, link_to, rate, relative)},
    **{f.__name__: f for f in (sentence, words)},
}
