"""Commands that start another: shells with a script, and locks."""

import re
from collections.abc import Sequence

from headway.crons.importing.shell_syntax import Command

SHELLS = re.compile(r"(ba|da|z|k|a)?sh")
LAUNCHERS = {"nice", "ionice", "nohup", "chronic", "cronic", "timeout", "time"}
"""They start a command at once, for the same user and with the same environment."""


def script_at(command: Command) -> int:
    """The place in its call of a script that it hands to a shell; 0 if it has none."""
    words = [word.text for word in command.call] if command.kind == "simple" else []
    for n, word in enumerate(words[:-1]):
        if re.fullmatch(r"-[a-z]*c|--command", word):
            names = [each.rpartition("/")[2] for each in words[:n]]
            if any(SHELLS.fullmatch(each) or each in ("su", "runuser") for each in names):
                return n + 1
            if "flock" in names and n == _after_lock(words):
                return n + 1
    return 0


def _after_lock(words: Sequence[str]) -> int:
    at = [word.rpartition("/")[2] for word in words].index("flock") + 1
    while at < len(words) and words[at].startswith("-"):
        takes_value = re.fullmatch(r"-\w*[wE]|--(wait|timeout|conflict-exit-code)", words[at])
        at += 2 if takes_value else 1
    return at + 1


def gate_at(command: Command) -> int:
    """The place in its call of what follows a lock that may turn the job away; 0 if it has none."""
    words = [word.text for word in command.call] if command.kind == "simple" else []
    names = [word.rpartition("/")[2] for word in words if not re.match(r"-|\d", word)]
    lock = next((name for name in names if name not in LAUNCHERS), "")
    at = 0
    if lock == "run-one":
        at = [word.rpartition("/")[2] for word in words].index(lock) + 1
    elif lock == "flock":
        options = " ".join(words[: _after_lock(words) - 1]).rpartition("flock")[2]
        at = (
            _after_lock(words)
            if re.search(r" -(\w*[nw]|-nb|-nonblock|-wait|-timeout)", options)
            else 0
        )
    return at if at < len(words) else 0
