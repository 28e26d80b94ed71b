"""The words of `headway run`, read without a parser library: each job pays for every import."""

from collections.abc import Sequence
from typing import Any

from headway.sdk.cron.protocol import is_name

_FLAGS = {"--per-host": "per_host", "--failure-file": "failure_file", "--not-due": "not_due"}
_TEXTS = ("--schedule", "--every", "--timezone")
_CHOICES = {"--unreachable": ("run", "skip"), "--overlap": ("allow",)}


def read_words(words: Sequence[str]) -> tuple[str, list[str], dict[str, Any]] | None:
    """The name, the command and the options of `run_command`. None leaves it to the parser."""
    end = words.index("--") if "--" in words else len(words)
    names, command, rest = [], list(words[end + 1 :]), iter(words[:end])
    options: dict[str, Any] = {}
    for word in rest:
        option, equals, value = word.partition("=")
        if word in _FLAGS:
            options[_FLAGS[word]] = True
        elif not word.startswith("-"):
            names.append(word)
        elif (value := value if equals else next(rest, "")) in _CHOICES.get(option, ()) or (
            value and option in _TEXTS
        ):
            options[option[2:]] = value
        elif option == "--log" and value:
            options["log"] = (*options.get("log", ()), value)
        elif option == "--ok-status" and value in map(str, range(1, 256)):
            options["ok_status"] = (*options.get("ok_status", ()), int(value))
        else:
            return None
    if len(names) == 1 and is_name(names[0]) and bool(command) != options.get("not_due", False):
        return names[0], command, options
    return None
