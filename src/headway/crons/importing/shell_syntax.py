"""Enough of the shell's grammar to tell the commands of one line apart, each with its place."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_REDIRECTION = re.compile(r"&>>?|\d*(?:<<<|>>|[<>]&|>\||<>|[<>](?!\())")
_OPERATOR = re.compile(r"&&|\|\||\|&|;;|[;&|()]")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_LOOPS = {"for": "done", "while": "done", "until": "done", "case": "esac"}
_BEFORE_COMMAND = {";", "&", "&&", "||", "|", "(", ")", "{", "do", "then", "else", ";;", "!"}
_STOPS = {")", "}", "then", "elif", "else", "fi", "do", "done", "esac", ";;"}
DEEPEST = 30
MOST_STEPS = 100


class BadSyntax(ValueError):
    pass


class Token(NamedTuple):
    kind: Literal["word", "operator", "redirection"]
    text: str
    """As written, with its quotes. That of a redirection includes its target."""
    start: int
    end: int


@dataclass
class Command:
    kind: Literal["simple", "group", "if", "loop"]
    start: int
    end: int = 0
    words: list[Token] = field(default_factory=list)
    """Of a compound command, one that spans it."""
    redirections: list[Token] = field(default_factory=list)
    parts: list[list["Step"]] = field(default_factory=list)
    """A group's body, or an `if`'s conditions and branches in turn."""

    @property
    def call(self) -> list[Token]:
        """The words from the program's name on."""
        names = (n for n, word in enumerate(self.words) if not _ASSIGNMENT.match(word.text))
        return self.words[next(names, len(self.words)) :]


@dataclass
class Step:
    """One pipeline of a list."""

    before: str
    """The operator that leads to it; ";" for the first."""
    stages: list[Command]
    start: int
    negated: bool = False
    after: str = ";"

    @property
    def end(self) -> int:
        return self.stages[-1].end


def parse(text: str) -> list[Step]:
    """Raises BadSyntax."""
    parser = _Parser(text)
    steps = parser.steps(0)
    if parser.peek() or not steps:
        raise BadSyntax
    return steps


def _tokens(text: str) -> list[Token]:
    tokens, at = [], 0
    while (at := _after_blanks(text, at)) < len(text) and text[at] != "#":
        kind: Literal["word", "operator", "redirection"]
        if found := _REDIRECTION.match(text, at):
            kind, end = "redirection", _word_end(text, _after_blanks(text, found.end()))
        elif text.startswith("((", at):
            kind, end = "word", _closing(text, at + 1, ")", 0)
        elif text.startswith("[[ ", at) and " ]]" in text[at:]:
            kind, end = "word", text.index(" ]]", at) + 3
        elif found := _OPERATOR.match(text, at):
            kind, end = "operator", found.end()
        else:
            kind, end = "word", _word_end(text, at)
        tokens.append(Token(kind, text[at:end], at, end))
        at = end
    return tokens


def _after_blanks(text: str, at: int) -> int:
    while at < len(text) and text[at] in " \t":
        at += 1
    return at


def _word_end(text: str, start: int) -> int:
    at = start
    while at < len(text) and (text[at] not in " \t;&|()<>" or text[at : at + 2] in ("<(", ">(")):
        at = _piece_end(text, at, 0)
    if at == start:
        raise BadSyntax
    return at


def _piece_end(text: str, at: int, depth: int, *, quoted: bool = False) -> int:
    """The end of the character, escape, string or substitution that begins here."""
    pair = text[at : at + 2]
    if pair[0] == "\\":
        return min(at + 2, len(text))
    if pair[0] == "'" and not quoted:
        if (end := text.find("'", at + 1)) < 0:
            raise BadSyntax
        return end + 1
    if pair[0] in '"`':
        return _closing(text, at + 1, pair[0], depth + 1)
    if pair in ("$(", "${", "$[") or (pair in ("<(", ">(") and not quoted):
        return _closing(text, at + 2, _CLOSERS[pair[1]], depth + 1)
    return at + 1


def _closing(text: str, at: int, closer: str, depth: int) -> int:
    while at < len(text) and depth < DEEPEST:
        if text[at] == closer:
            return at + 1
        if text[at] == "(" and closer == ")":
            at = _closing(text, at + 1, ")", depth + 1)
        else:
            at = _piece_end(text, at, depth, quoted=closer == '"')
    raise BadSyntax


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._tokens, self._at = text, _tokens(text), 0

    def peek(self) -> str:
        return self._tokens[self._at].text if self._at < len(self._tokens) else ""

    def _take(self, *expected: str) -> Token:
        if not self.peek() or (expected and self.peek() not in expected):
            raise BadSyntax
        self._at += 1
        return self._tokens[self._at - 1]

    def steps(self, depth: int) -> list[Step]:
        steps: list[Step] = []
        before = ";"
        while self.peek() and self.peek() not in _STOPS:
            start, negated = self._tokens[self._at].start, self.peek() == "!"
            self._at += negated
            stages = [self._command(depth)]
            while self.peek() in ("|", "|&"):
                self._take()
                stages.append(self._command(depth))
            after = self._take().text if self.peek() in (";", "&", "&&", "||") else ""
            steps.append(Step(before, stages, start, negated, before := after or ";"))
            if not after:
                break
        if before in ("&&", "||") or not 0 < len(steps) <= MOST_STEPS:
            raise BadSyntax
        return steps

    def _command(self, depth: int) -> Command:
        if not self.peek() or depth > DEEPEST:
            raise BadSyntax
        first = self._tokens[self._at]
        command = Command("simple", first.start)
        if first.text in ("(", "{"):
            self._take()
            command.kind, command.parts = "group", [self.steps(depth + 1)]
            self._take(_CLOSERS[first.text])
        elif first.text == "if":
            command.kind, command.parts = "if", self._branches(depth + 1)
        elif first.text in _LOOPS:
            command.kind = "loop"
            self._skip_loop()
        if command.kind != "simple":
            end = command.end = self._tokens[self._at - 1].end
            command.words = [Token("word", self._text[first.start : end], first.start, end)]
        while self.peek() and (token := self._tokens[self._at]).kind != "operator":
            if token.kind == "word" and command.kind != "simple":
                break
            (command.words if token.kind == "word" else command.redirections).append(token)
            command.end = self._take().end
        if not command.end:
            raise BadSyntax
        return command

    def _branches(self, depth: int) -> list[list[Step]]:
        parts = []
        while self.peek() in ("if", "elif"):
            self._take()
            parts.append(self.steps(depth))
            self._take("then")
            parts.append(self.steps(depth))
        if self.peek() == "else":
            self._take()
            parts.append(self.steps(depth))
        self._take("fi")
        return parts

    def _skip_loop(self) -> None:
        previous = self._take().text
        closers = [_LOOPS[previous]]
        while closers:
            word = self._take().text
            if previous in _BEFORE_COMMAND and word in _LOOPS:
                closers.append(_LOOPS[word])
            elif previous in _BEFORE_COMMAND and word == closers[-1]:
                closers.pop()
            previous = word
