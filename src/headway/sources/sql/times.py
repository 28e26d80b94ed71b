"""Times as tables hold them: timestamps, ISO text, or seconds or milliseconds since 1970."""

from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal

_EPOCH = datetime(1970, 1, 1)
_FAR_FUTURE = 253402300799.0
_UNSET = (None, "", 0, "0", "0000-00-00 00:00:00", "0000-00-00 00:00:00.000000", "-infinity")


def to_instant(value: object, zone: tzinfo, now: float) -> float | None:
    """None if the time is not set. Raises ValueError if the value is not a time."""
    if value in _UNSET:
        return None
    if value == "infinity":
        return _FAR_FUTURE
    moment = _decode(value)
    if isinstance(moment, float):
        if not 1e8 < moment < 1e20:
            raise ValueError(value)
        return moment / _units_a_second(moment)
    if moment.year <= 1970:  # Stands for "never" in languages with no null time.
        return None
    if moment.tzinfo:
        return moment.timestamp()
    if zone is UTC:
        return (moment - _EPOCH).total_seconds()
    # When the clocks go back an hour comes twice. The nearer one raises no false alarm.
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first if abs(first - now) <= abs(second - now) else second


def has_no_zone(value: object) -> bool:
    """Whether it is a time of day that could be in any zone."""
    try:
        moment = _decode(value)
    except ValueError:
        return False
    return isinstance(moment, datetime) and not moment.tzinfo


def written_like(example: object, instant: float, zone: tzinfo) -> object:
    """The instant in the form of a column's value, for the database to compare with others."""
    moment = _decode(example)
    if isinstance(moment, float):
        number = int(instant * _units_a_second(moment))
        return str(number) if isinstance(example, str) else number
    local = datetime.fromtimestamp(instant, moment.tzinfo or zone).replace(tzinfo=moment.tzinfo)
    return local.isoformat("T" if "T" in example else " ") if isinstance(example, str) else local


def _decode(value: object) -> datetime | float:
    if isinstance(value, datetime):
        return value
    if isinstance(value, int | float | Decimal):
        return float(value)
    if not isinstance(value, str | date):
        raise ValueError(value)
    text = str(value).strip()
    if text.replace(".", "", 1).isdigit():
        return float(text)
    return datetime.fromisoformat(text.replace(" UTC", "Z"))


def _units_a_second(number: float) -> int:
    # As seconds, 1e11 is in the year 5138; as milliseconds, in 1973.
    return next((units for units in (1, 10**3, 10**6) if number < 1e11 * units), 10**9)
