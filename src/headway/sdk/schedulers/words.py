"""A schedule in words."""

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def every(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size and seconds % size == 0:
            return f"Every {seconds / size:g} {unit}"
    return f"Every {seconds:g} s"


def calendar(expression: str, zone: object) -> str:
    return f"{expression} ({zone})"
