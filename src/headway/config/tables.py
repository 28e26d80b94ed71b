"""Checks one TOML table against a Settings class, and collects every fault."""

import difflib
import re
from collections.abc import Iterable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from headway.model.durations import Duration, DurationOrOff, parse_duration
from headway.model.settings import Settings

S = TypeVar("S", bound=Settings)

Percentage = Annotated[float, "percentage"]
"""Marks a setting that is written like "5%" and held as a share of 1."""

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_TYPE_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a wrong name."""
    choices = list(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.55):
        return f'did you mean "{close[0]}"?'
    return f"choose from {', '.join(choices)}"


def join_key(path: str, key: str) -> str:
    key = key if re.fullmatch(r"[\w-]+", key) else f'"{key}"'
    return f"{path}.{key}" if path else key


class Checker:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.faults: list[str] = []

    def fault(self, path: str, message: str) -> None:
        self.faults.append(f"{path}: {message}")

    def table(self, raw: object, kind: type[S], path: str) -> S | None:
        """The table as settings, or None after noting what is wrong with it."""
        if not isinstance(raw, dict):
            keys = ", ".join(kind.__struct_fields__)
            self.fault(path, f"must be a table, with keys from: {keys}")
            return None
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        before = len(self.faults)
        values = {}
        for key, value in raw.items():
            if key not in fields:
                self.fault(join_key(path, key), f"unknown key; {nearest(key, fields)}")
            elif (checked := self.value(value, fields[key].type, join_key(path, key))) is not None:
                values[key] = checked
        missing = [name for name, field in fields.items() if field.required and name not in values]
        for name in missing:
            if name not in raw:
                self.fault(join_key(path, name), "is required")
        if missing:
            return None
        settings = kind(**values)
        for key, message in settings.problems():
            # A key that was refused above holds its default here: do not blame it twice.
            if key in values or key not in raw:
                self.fault(f"{path}.{key}" if key else path, message)
        return settings if len(self.faults) == before else None

    def value(self, raw: object, kind: Any, path: str) -> Any:
        if get_origin(kind) in (Union, UnionType) and len(get_args(kind)) == 2:
            first, second = get_args(kind)
            kind = first if second is NoneType else kind
        if isinstance(kind, type) and issubclass(kind, Settings):
            return self.table(raw, kind, path)
        try:
            return _convert(self._expand(raw), kind)
        except ValueError as error:
            self.fault(path, str(error))
            return None

    def _expand(self, raw: object) -> object:
        if isinstance(raw, list):
            return [self._expand(item) for item in raw]
        if isinstance(raw, dict):
            return {key: self._expand(item) for key, item in raw.items()}
        return _VARIABLE.sub(self._variable, raw) if isinstance(raw, str) else raw

    def _variable(self, match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return f"${{{name}}}"
        if name not in self.environ:
            raise ValueError(f"the environment variable {name} is not set")
        return self.environ[name]


def _convert(raw: object, kind: Any) -> Any:
    if kind == Duration:
        return parse_duration(str(raw))
    if kind == DurationOrOff:
        return 0.0 if raw == "off" else parse_duration(str(raw))
    if kind == Percentage:
        return _share(str(raw))
    if get_origin(kind) is Literal and raw not in get_args(kind):
        raise ValueError(f'"{raw}" is not valid; {nearest(str(raw), get_args(kind))}')
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        raise ValueError(re.sub(r"`([\w |]+)`", _in_words, str(error))) from None


def _share(text: str) -> float:
    found = re.fullmatch(r"\s*([0-9]{1,3}(?:\.[0-9]{1,6})?) ?%\s*", text)
    if not found or not 0 < float(found[1]) <= 100:
        raise ValueError(f'"{text[:40]}" is not a share: write one up to "100%", such as "5%"')
    return float(found[1]) / 100


def _in_words(match: re.Match[str]) -> str:
    names = [name for name in match[1].split(" | ") if name != "null"]
    return " or ".join(_TYPE_WORDS.get(name, name) for name in names)
