"""Keeps passwords out of messages."""

import re

# Up to the last "@", since people put an unescaped "@" or "/" in passwords.
_USERINFO = re.compile(r"(://[^\s:/@]*:)\S*@")
_PARAMETER = re.compile(r"((?:password|passwd|secret|token)=)[^\s&]+", re.IGNORECASE)


def redact(text: str, mask: str = "***") -> str:
    """Mask the password of every URL in the text."""
    for pattern in (_USERINFO, _PARAMETER):
        end = "@" if pattern is _USERINFO else ""
        text = pattern.sub(rf"\g<1>{mask}{end}", text)
    return text
