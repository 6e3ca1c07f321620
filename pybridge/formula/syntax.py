"""The syntax of R's expressions and formulas: text to a tree, with R's precedence, and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pybridge.errors import DataError
from pybridge.formula.functions import FUNCTIONS, LEARNERS, SUMMARIES

_TOKEN = r"""
    `(?P<quoted>(?:[^`\\]|\\.)+)`
  | (?P<string>"[^"]*"|'[^']*')
  | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?)
  | (?:(?:splines|survival|stats|base)::)?(?P<call>(?:[^\W\d]|\.)[\w.]*)(?=\s*\()
  | (?P<keyword>[^\W\d][\w.]*)(?=\s*=(?!=))
  | (?P<name>(?:[^\W\d]|\.)[\w.]*)
  | (?P<symbol>%in%|%%|%/%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~(),<>=!&|])
  | (?P<other>\S)
"""
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
_CONSTANTS = {"T": "TRUE", "F": "FALSE"} | {c: c for c in ("TRUE", "FALSE", "NA", "pi", "Inf")}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_INFIX = {  # a higher number binds more tightly
    "|": 1,
    "&": 2,
    **dict.fromkeys(_COMPARISONS, 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/"), 6),
    **dict.fromkeys(("%in%", "%%", "%/%"), 7),
    ":": 8,
    "^": 10,
}
_PREFIX = {"!": 3, "+": 9, "-": 9}
_UNSPACED = ("/", "^", ":", "%%", "%/%")
OPERATORS = {*_INFIX, *_PREFIX, "("}
_DEEPEST = 100


class Token(NamedTuple):
    kind: str
    text: str


@dataclass(frozen=True)
class Name:
    """A column."""

    text: str


@dataclass(frozen=True)
class Constant:
    """TRUE, FALSE, NA, pi or Inf."""

    text: str


@dataclass(frozen=True)
class Literal:
    value: float | str
    text: str = field(default="", compare=False)
    """As it was typed."""


@dataclass(frozen=True)
class Call:
    """A function, an operator or a pair of parentheses. `+` may join any number of arguments."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()

    @property
    def parts(self) -> tuple[Node, ...]:
        return (*self.arguments, *(value for _, value in self.keywords))

    def with_parts(self, change: Callable[[Node], Node]) -> Call:
        keywords = tuple((key, change(value)) for key, value in self.keywords)
        return Call(self.function, tuple(map(change, self.arguments)), keywords)


Node = Name | Constant | Literal | Call


def call(function: str, *arguments: Node) -> Call:
    return Call(function, arguments)


def joined(operator: str, parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Call(operator, tuple(parts))


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for part in node.parts:
            yield from walk(part)


def names_in(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.text for part in walk(node) if isinstance(part, Name)))


def tokenise(text: str, columns: Collection[str]) -> list[Token]:
    """An awkward column name needs no backticks, unless it could also be read as an expression."""
    if not isinstance(text, str):
        raise DataError(f"Expected a formula or a column name as text, not {type(text).__name__}.")
    meaningful = {*columns, *FUNCTIONS, *LEARNERS, *SUMMARIES}
    awkward = [
        re.escape(name)
        for name in sorted(columns, key=len, reverse=True)
        if name in text and not meaningful.issuperset(re.findall(r"[^\W\d][\w.]*", name))
    ]
    verbatim = rf"(?<![\w.])(?P<verbatim>{'|'.join(awkward)})(?![\w.]) |" if awkward else ""
    tokens = []
    for match in re.finditer(verbatim + _TOKEN, text, re.VERBOSE):
        kind = match.lastgroup or ""
        word = match[kind]
        if kind == "other":
            raise DataError(
                f"'{word}' has no meaning in \"{text}\". Put a column name with unusual "
                "characters between backticks."
            )
        if kind == "quoted":
            tokens.append(Token("name", re.sub(r"\\(.)", r"\1", word)))
        elif kind == "verbatim":
            tokens.append(Token("name", word))
        elif kind == "name" and word in _CONSTANTS and word not in columns:
            tokens.append(Token("constant", _CONSTANTS[word]))
        else:
            tokens.append(Token(kind, _SYNONYMS.get(word, word)))
    return tokens


def parse(tokens: Sequence[Token]) -> Node:
    parser = _Parser(tokens)
    tree = parser.expression(0, 0)
    parser.expect(_END.text)
    return tree


_END = Token("symbol", "")


class _Parser:
    """Precedence climbing."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = [*tokens, _END]
        self.position = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def accept(self, symbol: str) -> bool:
        if found := self.next == Token("symbol", symbol):
            self.position += 1
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected()

    def unexpected(self) -> DataError:
        text = " ".join(token.text for token in self.tokens).strip()
        cause = "it ends too soon" if self.next == _END else f"'{self.next.text}' is out of place"
        return DataError(f'Cannot make sense of "{text}": {cause}.')

    def expression(self, weakest: int, depth: int) -> Node:
        """Read on while the operators bind more tightly than `weakest`."""
        left = self.operand(depth)
        while self.next.kind == "symbol" and _INFIX.get(self.next.text, 0) > weakest:
            operator = self.next.text
            self.position += 1
            strength = _INFIX[operator]
            if operator == "^":  # which groups from the right
                strength -= 1
            right = self.expression(strength, depth + 1)
            if operator == "+" and isinstance(left, Call) and _is_sum(left):
                left = call("+", *left.arguments, right)
            else:
                left = call(operator, left, right)
                depth += 1
            if operator in _COMPARISONS and self.next.text in _COMPARISONS:
                raise self.unexpected()  # Nor does R read a < b < c.
        return left

    def operand(self, depth: int) -> Node:
        if depth > _DEEPEST:
            raise DataError(f"A formula may be nested {_DEEPEST} deep, and this one is deeper.")
        kind, text = self.next
        if kind == "keyword" or (kind == "symbol" and text not in (*_PREFIX, "(")):
            raise self.unexpected()
        self.position += 1
        if kind == "name":
            return Name(text)
        if kind == "constant":
            return Constant(text)
        if kind == "number":
            return Literal(float(text.removesuffix("L")), text)
        if kind == "string":
            return Literal(text[1:-1], text)
        if kind == "call":
            return self.arguments(text, depth + 1)
        if text in _PREFIX:
            return call(text, self.expression(_PREFIX[text], depth + 1))
        inside = self.expression(0, depth + 1)
        self.expect(")")
        return call("(", inside)

    def arguments(self, function: str, depth: int) -> Call:
        self.expect("(")
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self.accept(")"):
            if arguments or keywords:
                self.expect(",")
            if self.tokens[self.position + 1 : self.position + 2] == [Token("symbol", "=")]:
                key = self.next.text
                self.position += 2
                keywords.append((key, self.expression(0, depth)))
            else:
                arguments.append(self.expression(0, depth))
        return Call(function, tuple(arguments), tuple(keywords))


def _is_sum(node: Call) -> bool:
    return node.function == "+" and len(node.arguments) > 1


def _as_typed(leaf: Name | Constant | Literal) -> str:
    return leaf.text


def written(node: Node, spelt: Callable[[Name | Constant | Literal], str] = _as_typed) -> str:
    """A tree spaced as R prints it. Its parentheses are nodes, so none is added."""
    if not isinstance(node, Call):
        return spelt(node)
    function = node.function
    parts = [written(part, spelt) for part in node.arguments]
    if function == "(":
        return f"({parts[0]})"
    if function in OPERATORS or function == "~":
        if len(parts) == 1:
            return function + parts[0]
        return (function if function in _UNSPACED else f" {function} ").join(parts)
    parts += [f"{key} = {written(value, spelt)}" for key, value in node.keywords]
    return f"{function}({', '.join(parts)})"
