"""Numbers and names as people are shown them."""

from headway.model.durations import say_duration
from headway.model.figures import Figure, Quality

PERCENT = 100
MARKS: dict[Quality, str] = {"exact": "", "at_least": "≥", "estimate": "~", "unknown": ""}
WORDS: dict[Quality, str] = {
    "exact": "",
    "at_least": "at least ",
    "estimate": "about ",
    "unknown": "",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say_rate(per_minute: float) -> str:
    return f"{per_minute:,.0f}" if per_minute >= 10 else f"{per_minute:.2g}"


def say_share(share: float) -> str:
    percent = share * PERCENT
    return f"{percent:.0f}%" if percent >= 2 or not percent else f"{max(percent, 0.01):.2g}%"


def say_count(figure: Figure) -> str:
    """For a table cell."""
    return "?" if figure.count is None else f"{MARKS[figure.count_is]}{figure.count:,}"


def say_oldest(figure: Figure) -> str:
    """For a table cell."""
    if figure.oldest_s is None:
        return "?"
    return MARKS[figure.oldest_is] + say_duration(figure.oldest_s) if figure.count else "-"


def say_marked_rate(per_minute: float | None, quality: Quality = "exact") -> str:
    """For a table cell."""
    return "?" if per_minute is None else MARKS[quality] + say_rate(per_minute)


def say_relative(seconds_ahead: float) -> str:
    distance = say_duration(max(1, round(abs(seconds_ahead))))
    return f"in {distance}" if seconds_ahead > 0 else f"{distance} ago"


def printable(text: str) -> str:
    """Names and errors come from a broker, and must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
