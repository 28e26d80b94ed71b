"""Times and days as a form sends them: without a zone, which a field beside them names."""

from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from headway.crons.schedule import zone_problem
from headway.web.replies import Refusal


def instant(text: str, zone: str | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Refusal(400, f'"{text[:40]}" is not a time like "2027-01-09 22:00"') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=_zone(zone))


def on_day(text: str, at: time, zone: str | None) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(text), at, _zone(zone))
    except ValueError:
        raise Refusal(400, f'"{text[:40]}" is not a day like "2027-01-09"') from None


def _zone(name: str | None) -> ZoneInfo:
    """The page's script fills in the reader's. Without it, the form says that times are UTC."""
    if problem := zone_problem(name or "UTC"):
        raise Refusal(400, problem)
    return ZoneInfo(name or "UTC")
