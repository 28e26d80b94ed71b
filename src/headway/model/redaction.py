"""Masks credentials in text from outside. All such text passes through here before it is kept.

Every pattern takes time in proportion to the text: each begins at a fixed word, and either
consumes what it has looked at or cannot look past the next place where it could begin.
"""

import base64
import re
from collections.abc import Callable
from functools import lru_cache, partial

from msgspec import Struct, structs

MASK = "***"

_QUOTED = (
    r"""\\"(?:(?!\\").)*+(?:\\")?"""  # JSON inside JSON
    r"""|"(?:\\.|[^"\n])*+"?"""
    r"""|'(?:'\\''|'"'"'|''|\\'(?=\w)|[^'\n])*+'?"""
)
# It ends at a space, at the next parameter, or where the string that holds it does.
_BARE = r"""(?:(?![&;,][\w.-]{1,40}=|\\?["'][,:;)\]}]|\\?["']?[,;)]?(?:\s|$))\S)++"""
_VALUE = rf"(?:[b$](?=['\"]))?(?P<secret>{_QUOTED}|{_BARE})"

_PASSWORD = r"pass(?:word|wd|phrase)"
_NAME = (
    rf"(?i:{_PASSWORD}|secret|token|credentials?|signature|[_-](?:pass|pwd?)|secret_key_base"
    r"|(?:api|app|access|account|auth|encryption|licen[cs]e|master|private|secret|signing"
    r"|subscription)[_-]?key)"
)
# These also mean harmless things, except in a query or the name of an environment variable.
_VAGUE_NAME = (
    r"(?:(?<=[?&;])(?i:key|sig|auth|pass|pwd?|jwt|session_?id)|(?<=_)(?:KEY|AUTH)|PASS|\bKEY)"
)

# The rest of a variable's name, as in DB_PASSWORD_PROD or TOKEN2, unless it is about the secret.
_LONGER_NAME = (
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|API_?KEY|_PASS|_PWD|_KEY)(?:(?<!TOKEN)S)?"
    r"(?:_?\d{1,4})?(?:_(?!(?:FILE|PATH|DIR|URL|ID|NAME|TYPE|TTL|LENGTH)\b)[A-Z0-9]{1,20}){0,3}"
)
# A shell's trace of an assignment, where even a short name leaves no doubt.
_TRACED_NAME = r"(?<=\+ )(?i:(?:db|my|pg|sql|ftp|smtp|root|admin)?(?:pass|pw))"
_VARIABLE = rf"(?:{_NAME}|{_VAGUE_NAME}|{_LONGER_NAME}|{_TRACED_NAME})"

_TOKEN_SHAPES = (
    r"eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*+",  # JWT
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{30,}|ya29\.[\w-]{20,}",  # Google
    r"gh[opsur]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}",
    r"xox[a-z]-[\w-]{10,}|xapp-[\w-]{10,}",  # Slack
    r"[sr]k_(?:live|test)_\w{8,}|whsec_\w{16,}",  # Stripe
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic
    r"SG\.[\w-]{16,}+\.[\w-]{16,}",  # SendGrid
    r"(?:npm|hf|shpat|dop_v1)_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{20,}|hvs\.[\w-]{20,}",
)
_AUTHORIZATION = r"""(?i:authorization)\\?["']?(?::|=>?) ?(?:b?\\?["'])?+"""
_SCHEME = r"(?i:bearer|basic|token|api-?key|bot|negotiate|ntlm|ssws) "
_KEY_MARK = r"[A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"

_NO_VALUES = {"none", "null", "nil", "true", "false", "yes", "no", "undefined"}
_AFTER_BEARER = re.compile(
    r"(?i:tokens?|auth[a-z]*|realm=?|error=?|scheme|header|credentials?|prefix|[a-z]{1,3})\.?"
)
_WORD = re.compile(r"[A-Za-z][a-z']{0,14}[.:]?|\W{1,3}")

_Test = Callable[[re.Match[str]], bool]


def _is_value(found: re.Match[str]) -> bool:
    """After "token: " comes a sentence as often as a token."""
    secret = found["secret"]
    if secret[0] in "\"'\\":
        return True
    if secret.lower() in _NO_VALUES or secret[0] in "{[":
        return False
    ends_line = found.string[found.end() : found.end() + 1] in "\r\n"
    is_password = re.match(_PASSWORD, found[0], re.IGNORECASE) is not None
    return not _WORD.fullmatch(secret) or (is_password and ends_line)


def _is_login(found: re.Match[str]) -> bool:
    try:
        return b":" in base64.b64decode(found["secret"] + "==")
    except ValueError:
        return False


def _rule(pattern: str, test: _Test | None = None) -> tuple[re.Pattern[str], _Test | None]:
    return re.compile(pattern), test


_RULES = (
    _rule(rf"(?s)(?P<secret>-----BEGIN {_KEY_MARK}.*?(?:-----END {_KEY_MARK}|\Z))"),
    # The end of some output may begin inside a key.
    _rule(rf"(?s)\A(?P<secret>.*?-----END {_KEY_MARK})"),
    # Up to the last "@", since people put an unescaped "@" or "/" in passwords. Not a port.
    _rule(r"""://[^\s:/\[]*+:(?!\d{1,5}[/"',])(?P<secret>(?:(?!://)\S)*)@"""),
    _rule(r":(?P<secret>[^\s:@]++)@(?:tcp|unix)\("),  # Go's address of MySQL
    _rule(r"https?://(?P<secret>[\w-]{20,}+)@"),
    # URLs whose path is the credential.
    _rule(
        r"(?:hooks\.slack\.com/\w{1,20}/|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot"
        r"|hc-ping\.com/)(?P<secret>[\w/:-]++)"
    ),
    _rule(r"/ping/(?P<secret>[\w-]{16,}+)"),
    _rule(rf"""{_AUTHORIZATION}{_SCHEME}(?P<secret>[^\s"'\\]++)"""),
    _rule(rf"""{_AUTHORIZATION}(?!{_SCHEME})(?P<secret>[^\s"'\\]++)""", _is_value),
    _rule(r"""\b(?i:cookie)["']?: ?["']?[\w.-]{1,60}=(?P<secret>[^\n"']++)"""),
    _rule(
        r"\b(?i:bearer)(?: |%20)(?P<secret>[\w.~+/|:-]++=*+)",
        lambda found: not _AFTER_BEARER.fullmatch(found["secret"]),
    ),
    _rule(r"\bBasic (?P<secret>[A-Za-z0-9+/]{4,}+=*+)", _is_login),
    _rule(rf"(?:\bPASSWORD|(?i:with password|identified by)) (?=['\"]){_VALUE}"),
    _rule(rf"(?<![\w-])(?P<secret>{'|'.join(_TOKEN_SHAPES)})"),
)

# These cost the most, and are tried only on text that has a part of a name.
_NAME_PARTS = (
    "pass",
    "pw",
    "secret",
    "token",
    "credential",
    "sig",
    "key",
    "auth",
    "jwt",
    "session",
)
_NAMED_RULES = (
    # As bash traces an argument of `export`, `env` or `docker run -e`.
    _rule(rf" '\w{{0,60}}{_VARIABLE}=(?P<secret>(?:'\\''|[^'\n])++)'"),
    _rule(rf"{_VARIABLE}=(?![=>]){_VALUE}"),
    # As Python and JSON print an environment.
    _rule(rf"""(?:{_LONGER_NAME}|(?<=_)AUTH)["']: ?(?=["']){_VALUE}"""),
    _rule(
        rf"""{_NAME}(?:\\?["'] ?: ?|: |:(?=["'])|(?:\\?["'])? ?=> ?| = ) *+{_VALUE}""", _is_value
    ),
    _rule(rf"{_NAME}>(?P<secret>[^<>\n]++)</"),
    _rule(rf"(?<!\S)--(?:[a-z]{{1,15}}-)?password (?!-){_VALUE}"),
    _rule(rf"(?<!\S)--[a-z-]{{0,30}}{_NAME} (?!-){_VALUE}", _is_value),
)

# Flags that give a password to one program, and mean something else to others.
_FLAGS = tuple(
    (re.compile(rf"\b(?:{programs}) .*"), re.compile(rf" (?:{flag}){_VALUE}"))
    for programs, flag in (
        (r"(?:mysql|mariadb)[a-z-]{0,10}", r"'?-p"),
        ("curl", r"""(?:-[a-zA-Z]{0,5}[uU] ?|--(?:proxy-)?user[ =])['"]?[^\s:]*+:"""),
        (r"(?:redis|valkey)-cli", r"-a |--pass "),
        (r"sshpass", r"(?<=sshpass )-p ?"),
        (r"mongo[a-z]{0,10}|rabbitmqadmin|(?:docker|podman|az) login", r"-p "),
        (r"sqlcmd|bcp|zip|unzip", r"-P "),
        (r"7z[ar]?", r"'?-p"),
        (r"ldap[a-z]{1,10}", r"-w "),
        (r"openssl", r"'?pass:"),
        (r"lftp", r"-u '?[^\s,]*+,"),
        (r"smbclient", r"-U '?[^\s%]*+%"),
        (r"sqlplus|expdp|impdp|rman", r"\w++/(?=[^\s@/]++@)"),
    )
)


def redact(text: str, mask: str = MASK) -> str:
    """The text without its credentials. Cut it to length afterwards, never before."""
    # The same few errors come back at every poll.
    return _redact_short(text, mask) if len(text) <= 1000 else _redact(text, mask)


def redact_fields(value: Struct, *names: str, limit: int | None = None) -> None:
    """For the `__post_init__` of a type with outside text. A mask may lengthen it past `limit`."""
    for name in names:
        if (text := getattr(value, name)) and (masked := redact(text)) != text:
            structs.force_setattr(value, name, masked[:limit])


def _redact(text: str, mask: str) -> str:
    lowered = text.lower()
    has_name = any(part in lowered for part in _NAME_PARTS)
    for pattern, test in _RULES + _NAMED_RULES if has_name else _RULES:
        text = _masked(pattern, text, mask, test)
    for command, flag in _FLAGS:
        text = command.sub(partial(_masked_command, flag, mask), text)
    return text


_redact_short = lru_cache(4096)(_redact)


def _masked_command(flag: re.Pattern[str], mask: str, command: re.Match[str]) -> str:
    return _masked(flag, command[0], mask)


def _masked(pattern: re.Pattern[str], text: str, mask: str, test: _Test | None = None) -> str:
    def replacement(found: re.Match[str]) -> str:
        secret, (start, end) = found["secret"], found.span("secret")
        # "${NAME}" says where a secret is, and is none.
        if secret.startswith("${") or (test and not test(found)):
            return found[0]
        quote = next((each for each in ('\\"', '"', "'") if secret.startswith(each)), "")
        return f"{text[found.start() : start]}{quote}{mask}{quote}{text[end : found.end()]}"

    return pattern.sub(replacement, text)
