"""How the text of a search is read."""

import re
import unicodedata

MAX_WORDS = 10
_QUOTES = "\"'`“”‘’\ufeff"  # noqa: RUF001
# These patterns mean the same to Python and to PostgreSQL.
RANDOM_ID = "(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_SHORT_NUMBER = re.compile("[0-9]{1,7}")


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


def is_in_ids_by_chance(word: str) -> bool:
    """Among thousands of random ids, some have any short number in them."""
    return bool(_SHORT_NUMBER.fullmatch(word))


def with_whole_numbers(word: str) -> str:
    """A pattern that finds "order-12" in "order-12/b", and not in "order-123"."""
    start = "(^|[^0-9])" if word[:1].isdecimal() else ""
    end = "($|[^0-9])" if word[-1:].isdecimal() else ""
    return f"(?i){start}{re.escape(word)}{end}"


def names_job(word: str, text: str | None) -> bool:
    """Whether it is in a job's id, ref or worker. A part of another job's number is not."""
    word, text = comparable(word), comparable(text or "")
    if re.search(RANDOM_ID, text):
        return word in text and not is_in_ids_by_chance(word)
    return bool(re.search(with_whole_numbers(word), text))
