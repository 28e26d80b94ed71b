"""The syntax of systemd's unit files, alone or as `systemctl cat` prints them."""

import re
from collections import defaultdict

_HEADER = re.compile(r"# /(?:\S*/)?([^/\s]+\.(?:timer|service))(?:\.d/[^/\s]+)?")
_SPAN_UNITS = {
    1e-6: "us usec µs",
    1e-3: "ms msec",
    1.0: "s sec second seconds",
    60.0: "m min minute minutes",
    3600.0: "h hr hour hours",
    86400.0: "d day days",
    7 * 86400.0: "w week weeks",
    30.4375 * 86400: "M month months",
    365.25 * 86400: "y year years",
}
_SECONDS = {name: size for size, names in _SPAN_UNITS.items() for name in names.split()} | {"": 1.0}


class Unit:
    def __init__(self) -> None:
        self.entries: list[tuple[str, str]] = []

    def all(self, *keys: str) -> list[tuple[str, str]]:
        """The keys of one list, with their values. An empty value empties the list."""
        found: list[tuple[str, str]] = []
        for key, value in self.entries:
            if key in keys:
                found = [*found, (key, value)] if value else []
        return found

    def values(self, key: str) -> list[str]:
        return [value for _, value in self.all(key)]

    def last(self, key: str) -> str:
        return ["", *self.values(key)][-1]

    def span(self, key: str) -> float | None:
        return parse_span(key, text) if (text := self.last(key)) else None


def looks_like_it(text: str) -> bool:
    return re.search(r"^[ \t]*\[(Timer|Service|Unit)\][ \t]*$", text, re.MULTILINE) is not None


def read_units(text: str, stem: str, units: defaultdict[str, Unit]) -> None:
    """Add to `units`. Text with no header of `systemctl cat` above it belongs to `stem`."""
    named, section = None, ""
    of_unit: list[tuple[str, str]] = []
    continued = ""
    for line in map(str.strip, [*text.split("\n"), ""]):
        if header := _HEADER.fullmatch(line):
            named = header[1]
        if line.startswith(("#", ";")):
            continue
        if line.endswith("\\") and not line.endswith("\\\\"):
            continued += f"{line[:-1].rstrip()} "
            continue
        line, continued = (continued + line).strip(), ""
        key, equals, value = (part.strip() for part in line.partition("="))
        if line.startswith("["):
            section = line.strip("[]").lower()
        elif equals and section == "unit":
            (units[named].entries if named else of_unit).append((key, value))
        elif equals and section in ("timer", "service"):
            # [Unit] comes first, so only now is it known whose that was.
            units[named or f"{stem}.{section}"].entries += [*of_unit, (key, value)]
            of_unit = []


def parse_span(key: str, text: str) -> float | None:
    """None for no limit. Raises ValueError."""
    if text == "infinity":
        return None
    part = r"(\d{1,12}(?:\.\d+)?) *([a-zA-Zµ]*) *"
    parts = re.findall(part, text)
    if re.sub(part, "", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{key} is not a time span")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)
