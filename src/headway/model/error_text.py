"""The little that is read out of a job's error, where a source has only its text."""

import re
from functools import lru_cache

from headway.model.redaction import MASK

_NETWORK = re.compile(r"connect|timed? ?out|unreachable|unavailable|not known|resolv", re.I)
_ADDRESS = re.compile(
    r"host=['\"]?([\w.-]+)['\"]?, port=(\d+)"
    # Not a time of day, nor a line of a source file.
    r"|\b(?=[\w.-]*[a-z.])([\w.-]++)(?<!\.(?:py|rb|js|ts|go|ex)):(\d{2,5})\b"
)
_NUMBER = re.compile(r"\b(?=[0-9a-f-]*\d)[0-9a-f-]+\b")
_TYPE = re.compile(r"\W{0,5}([A-Za-z_][\w.]*(?:(?:::|\\)\w+)*)(?:[:(]|\)|$)")
_VALUES = re.compile(r"""'[^']*'|"[^"]*"|\S*[@/=]\S*|\S*\*\*\*\S*""")
_LINE = re.compile(r":\d+")

# A line may have been cut inside the quotes. An apostrophe opens none.
_QUOTED = re.compile(r"""(?<!\w)(b?)(['"])((?:\\.|(?!\2(?!\w)).)*+)(\2|$)""", re.S)
_TYPESET = re.compile(
    r"(?<=(?<![^\s(\[:=])[\u201c\u201e\u2018])(?:[^\u201c\u201d\u2019]|\u2019\w)+"
)
_MAX_NESTED = 3
_NAME = re.compile(r"[\w.$<>:\\-]*")
_BEFORE_A_NAME = re.compile(
    r"(KeyError|attribute|property|reading|setting|module named|argument|method|class|type|column"
    r"|relation|table|constraint|for key|host|server at|NameError: name)[:=(]? ?$",
    re.I,
)
_BEFORE_A_MESSAGE = re.compile(
    r"""(Error|Exception|Disconnected)(: )?\($|['"](message|msg|error|reason|detail|code)['"]: ?$"""
)
_DATA = re.compile(
    r"(?<=\)=\().*(?=\))|(?<=Failing row contains \().*"  # PostgreSQL quotes rows like this.
    r"|(?<=[( ]SQL: ).+"  # Laravel quotes the statement, with its values filled in.
    r"|(?<=[?&])([\w.\[\]-]+=)[^\s&'\")]+"
    r"|(?<![\w.+%/-])[\w.+%-]+@[\w-]+(?:\.[\w-]+)+(?![\w.-]*:\d)"
    r"|(?<=/)[\w.+%-]+(?:@|%40)[\w-]+(?:\.[\w-]+)*\.[A-Za-z]+(?![\w.-]*:\d)"
    r"|(?<![\w.-])(?!\d{4}-\d\d-\d\d)\+?\d(?:[ -]?\d){8,}(?![\w-])"
)


@lru_cache(4096)
def without_values(line: str, depth: int = 0) -> str:
    """A message often quotes the job's arguments. Its own words stay, and names from the code."""

    def unquoted(found: re.Match[str]) -> str:
        prefix, opening, text, closing = found.groups()
        before = line[max(0, found.start() - 20) : found.start()]
        after = line[found.end() :]
        is_key = before.rstrip().endswith(("{", ",")) and after.startswith(":")
        is_named = is_key or after.startswith(" object") or _BEFORE_A_NAME.search(before)
        if not (is_named and _NAME.fullmatch(text)) and text:
            is_message = depth < _MAX_NESTED and _BEFORE_A_MESSAGE.search(before)
            text = without_values(text, depth + 1) if is_message else MASK
        return f"{prefix}{opening}{text}{closing}"

    kept = _TYPESET.sub(MASK, _QUOTED.sub(unquoted, line))
    return _DATA.sub(lambda found: (found[1] or "") + MASK, kept)


def service_named_in(error: str | None) -> str | None:
    """The host and port in the text of a network error, as a jobs table may hold it."""
    if error and _NETWORK.search(error) and (address := _ADDRESS.search(error)):
        return ":".join(filter(None, address.groups()))
    return None


@lru_cache(1024)
def without_numbers(error: str) -> str:
    """Errors that differ only in an id or a number are one error."""
    return _NUMBER.sub("", error)


def error_type(error: str) -> str:
    """Such as "KeyError" for "KeyError: 'email'". Without a type, the first few words."""
    if named := _TYPE.match(error):
        return named[1]
    return " ".join(without_numbers(_VALUES.sub("", error.partition(": ")[0])).split()[:4])


@lru_cache(4096)
def error_kind(error: str | None, where: str | None = None) -> str:
    """Its type and place. The line's number is left out, as any deploy may shift it."""
    kind = error_type(error) if error else ""
    return f"{kind} at {_LINE.sub('', where)}" if where else kind
