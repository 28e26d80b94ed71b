"""Writes settings as TOML."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from headway.model.durations import Duration, write_duration
from headway.model.settings import Settings


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)


def toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(k)} = {toml_value(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    # JSON's strings are TOML's, except that TOML also wants DEL escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_table(header: str, values: Mapping[str, object]) -> str:
    """`header` is what stands between the brackets. A value of None is left out."""
    lines = [f"{toml_key(k)} = {toml_value(v)}" for k, v in values.items() if v is not None]
    return "\n".join([f"[{header}]", *lines]) + "\n"


def changed_settings(settings: Settings) -> dict[str, Any]:
    """The keys that differ from their defaults, as a file would have them."""
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(settings):
        value = getattr(settings, field.name)
        if isinstance(value, Settings):
            if nested := changed_settings(value):
                values[field.name] = nested
        elif value != field.default:
            is_duration = field.type in (Duration, Duration | None)
            values[field.name] = write_duration(value) if is_duration else value
    return values
