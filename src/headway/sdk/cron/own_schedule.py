"""The schedule that a job declares for itself. The server checks it, so the job runs regardless."""

from datetime import timedelta

_LONGEST = 250


def declared(
    schedule: str | None, every: str | float | timedelta | None, timezone: object
) -> dict[str, str | None] | None:
    """`timezone` may be a name or a ZoneInfo."""
    if schedule is None and every is None:
        return None
    if isinstance(every, timedelta):
        every = every.total_seconds()
    if isinstance(every, int | float):
        every = f"{every:f}s"
    given = {"schedule": schedule, "every": every, "timezone": timezone}
    return {key: None if value is None else _sendable(value) for key, value in given.items()}


def _sendable(value: object) -> str:
    return str(value).encode(errors="replace").decode().replace("\0", "")[:_LONGEST].strip()
