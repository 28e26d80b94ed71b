"""Conditions on a table's columns, such as `locked_at is not null and attempts < max_attempts`.

They look like SQL, and none of their text reaches the database: each name must be a column of the
table, and each value is sent as a parameter.
"""

import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

MAX_LENGTH = 1000
MAX_DEPTH = 20

_TOKEN = re.compile(
    r"""\s*('(?:[^']|'')*'|"(?:[^"]|"")+"|`[^`]+`|-?[0-9]{1,18}(?:\.[0-9]+)?(?!\w)|\w+|[<>!]=|<>|\S)"""
)
_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_WORDS = ("and", "or", "not", "is", "in", "null", "true", "false", "now", "select")


class Name(NamedTuple):
    text: str


class Now:
    """The time of the read."""


class IsNull(NamedTuple):
    column: str
    wanted: bool


class Comparison(NamedTuple):
    column: str
    sign: str
    other: Name | Now | str | float
    wanted: bool = True
    """False for its opposite, which also holds where a side is null."""


class Group(NamedTuple):
    needs_all: bool
    terms: tuple["Test", ...]


Test: TypeAlias = IsNull | Comparison | Group


def parse(text: str) -> Test:
    """Raises ValueError with words for the user."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"is longer than {MAX_LENGTH:,} characters")
    parser = _Parser(text)
    test = parser.alternatives(0)
    parser.expect("", '"and" or "or"')
    return test


def spelt(column: str) -> str:
    """A column's name, as a condition needs it."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", column) and column.lower() not in _WORDS
    return column if is_plain else '"' + column.replace('"', '""') + '"'


def opposite(test: Test) -> Test:
    if isinstance(test, Group):
        return Group(not test.needs_all, tuple(map(opposite, test.terms)))
    return test._replace(wanted=not test.wanted)


def leaves(test: Test) -> Iterator[IsNull | Comparison]:
    if isinstance(test, Group):
        for term in test.terms:
            yield from leaves(term)
    else:
        yield test


def columns_in(test: Test) -> list[str]:
    names = []
    for leaf in leaves(test):
        other = getattr(leaf, "other", None)
        names += [leaf.column, other.text] if isinstance(other, Name) else [leaf.column]
    return list(dict.fromkeys(names))


def to_sql(
    test: Test, column: Callable[[str], Any], value: Callable[[str, object], Any]
) -> sa.ColumnElement[bool]:
    """`value` is given the name of a column and what it is compared with, which may be Now."""
    if isinstance(test, Group):
        terms = [to_sql(term, column, value) for term in test.terms]
        return sa.and_(sa.true(), *terms) if test.needs_all else sa.or_(sa.false(), *terms)
    left: sa.ColumnElement[Any] = column(test.column)
    if isinstance(test, IsNull):
        return left.is_(None) if test.wanted else left.is_not(None)
    other = test.other
    right = column(other.text) if isinstance(other, Name) else value(test.column, other)
    result: sa.ColumnElement[bool] = _OPERATORS[test.sign](left, right)
    return result if test.wanted else result.is_not(sa.literal_column("TRUE"))


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]

    def alternatives(self, depth: int) -> Test:
        terms = [self._conjunction(depth)]
        while self._take("or"):
            terms.append(self._conjunction(depth))
        return Group(False, tuple(terms)) if terms[1:] else terms[0]

    def expect(self, word: str, wanted: str = "") -> None:
        if not self._take(word):
            raise self._wrong(wanted or f'"{word}"')

    def _conjunction(self, depth: int) -> Test:
        terms = [self._term(depth)]
        while self._take("and"):
            terms.append(self._term(depth))
        return Group(True, tuple(terms)) if terms[1:] else terms[0]

    def _term(self, depth: int) -> Test:
        if depth > MAX_DEPTH:
            raise ValueError(f"is nested more than {MAX_DEPTH} deep")
        if self._take("not"):
            return opposite(self._term(depth + 1))
        if self._take("("):
            test = self.alternatives(depth + 1)
            self.expect(")")
            return test
        column = self._name("a column")
        if self._take("is"):
            is_negated = self._take("not")
            for word in ("true", "false"):
                if self._take(word):
                    return Comparison(column, "=", word == "true", not is_negated)
            self.expect("null")
            return IsNull(column, not is_negated)
        if self._tokens[-1] in _OPERATORS:
            return Comparison(column, self._tokens.pop(), self._operand())
        is_negated = self._take("not")
        self.expect("in", '"is", "in" or a sign such as "="')
        self.expect("(")
        terms = [Comparison(column, "=", self._operand())]
        while self._take(","):
            terms.append(Comparison(column, "=", self._operand()))
        self.expect(")")
        return opposite(Group(False, tuple(terms))) if is_negated else Group(False, tuple(terms))

    def _operand(self) -> Name | Now | str | float:
        token = self._tokens[-1]
        if self._take("now"):
            if self._take("("):
                self.expect(")")
            return Now()
        if self._take("true") or self._take("false"):
            return token.lower() == "true"
        if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", token):
            return float(self._tokens.pop()) if "." in token else int(self._tokens.pop())
        if len(token) > 1 and token[0] == "'":
            return self._tokens.pop()[1:-1].replace("''", "'")
        return Name(self._name("a column, a number, 'text', true, false or now"))

    def _name(self, wanted: str) -> str:
        token = self._tokens[-1]
        if len(token) > 1 and token[0] in '"`':
            return self._tokens.pop()[1:-1].replace('""', '"')
        if spelt(token) != token:
            raise self._wrong(wanted)
        return self._tokens.pop()

    def _take(self, word: str) -> bool:
        if self._tokens[-1].lower() != word:
            return False
        if word:
            self._tokens.pop()
        return True

    def _wrong(self, wanted: str) -> ValueError:
        found = f'has "{self._tokens[-1][:40]}"' if self._tokens[-1] else "ends"
        return ValueError(
            f'{found} where {wanted} should be; an example is "locked_at is not null"'
        )
