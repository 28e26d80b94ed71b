"""How the text of a search is read."""

import unicodedata

MAX_WORDS = 10
_QUOTES = "\"'`“”‘’\ufeff"  # noqa: RUF001


def bare(text: str) -> str:
    """Without the spaces and quotes that come with a paste."""
    return text.strip().strip(_QUOTES).strip()


def comparable(text: str) -> str:
    """Without case and accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in letters if not unicodedata.combining(each))


def words_of(text: str) -> list[str]:
    """A colon may have come with a pasted "KeyError:"."""
    words = (word.strip(_QUOTES).rstrip(":,") for word in bare(text).split())
    return [word for word in words if word][:MAX_WORDS]


def fits(words: list[str], *texts: str | None) -> bool:
    whole = comparable("\n".join(filter(None, texts)))
    return all(comparable(word) in whole for word in words)
