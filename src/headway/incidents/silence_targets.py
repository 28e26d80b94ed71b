"""Holds a silence's glob against what is watched, so that a slip does not pass for a silence."""

import difflib
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from headway.model.settings import UnusableInput


def checked(text: str, known: Collection[str]) -> str:
    """The glob as it was meant. Raises UnusableInput for one that is plainly a slip."""
    glob = text if fitting(text, known) else text.strip().strip("\"'`").strip()
    if fitting(glob, known):
        return glob
    pieces = glob.split()
    if re.search("[,;|]", glob) or (len(pieces) > 1 and all("/" in each for each in pieces)):
        raise UnusableInput(
            f'target: "{glob[:100]}" is a list, and fits nothing; add a silence for each one'
        )
    if "/" not in glob and "*" not in glob:
        ids = [each for each in known if each.partition("/")[2] == glob]
        example = (
            f'did you mean "{ids[0]}"?' if ids else 'write one such as "shop/mail" or "shop/*"'
        )
        raise UnusableInput(f'target: give a queue id, "cron/NAME" or a glob; {example}')
    if right := _in_the_right_case(glob, known):
        raise UnusableInput(
            f'target: "{glob[:100]}" fits nothing, as case matters; did you mean "{right}"?'
        )
    return glob


def fitting(glob: str, known: Collection[str]) -> int:
    return sum(each == glob or fnmatchcase(each, glob) for each in known)


def warning(glob: str, known: Collection[str]) -> str:
    """For a glob that fits nothing. It may be meant for a queue that is yet to appear."""
    close = difflib.get_close_matches(glob, [each for each in known if each[-1] != "*"], 1, 0.8)
    hint = f' Did you mean "{close[0]}"?' if close else ""
    return f"Headway knows no such queue or cron, so this silences nothing for now.{hint}"


def _in_the_right_case(glob: str, known: Collection[str]) -> str | None:
    source, _, name = glob.partition("/")
    folded = glob.casefold()
    if same := next((each for each in known if each.casefold() == folded), None):
        return same
    sources = {each.partition("/")[0] for each in known}
    alike = next((each for each in sources if each.casefold() == source.casefold()), None)
    if alike and source not in sources:
        return f"{alike}/{name}"
    return next((each for each in known if fnmatchcase(each.casefold(), folded)), None)
