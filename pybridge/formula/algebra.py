"""The algebra of terms: what + - * : / ^ and %in% mean on the right of a formula, as in R."""

from __future__ import annotations

from collections.abc import Iterable

from pybridge.errors import DataError
from pybridge.formula.syntax import OPERATORS, Call, Literal, Name, Node, written

_MOST_TERMS = 5_000
_Terms = list[frozenset[Node]]


class Expansion:
    """`terms` are in R's order: by degree, then as written. So are the variables within each."""

    def __init__(self, right: Node) -> None:
        self.intercept = True
        self.variables: dict[Node, int] = {}
        found = self._expand(right, adding=True)
        ordered = (tuple(sorted(term, key=self.variables.__getitem__)) for term in found)
        self.terms = sorted(ordered, key=len)

    def _expand(self, node: Node, adding: bool) -> _Terms:
        if isinstance(node, Literal) and node.value in (0, 1):
            self.intercept = adding if node.value == 1 else not adding
            return []
        if isinstance(node, Name) or (isinstance(node, Call) and node.function not in OPERATORS):
            self.variables.setdefault(node, len(self.variables))
            return [frozenset([node])]
        match node:
            case Call("(" | "+", parts):
                return _distinct(term for part in parts for term in self._expand(part, adding))
            case Call("-", (*before, last)):
                kept = self._expand(before[0], adding) if before else []
                removed = set(self._expand(last, not adding))
                return [term for term in kept if term not in removed]
            case Call("^", (base, Literal(float(power)))) if power >= 1 and power.is_integer():
                terms = self._operand(base, adding)
                result = terms
                for _ in range(1, int(min(power, len(terms)))):
                    result = _crossed(terms, result)
                return result
            case Call(":" | "*" | "/" | "%in%" as operator, (first, second)):
                left = self._operand(first, adding)
                return _joined(operator, left, self._operand(second, adding))
            case Call("|"):
                raise DataError(
                    f"'|' has no meaning between terms, in \"{written(node)}\". Random effects go "
                    "in model=."
                )
        raise DataError(
            f'"{written(node)}" is not a term. Arithmetic and comparisons go inside I(), as in '
            "I(x^2)."
        )

    def _operand(self, node: Node, adding: bool) -> _Terms:
        if not (terms := self._expand(node, adding)):
            raise DataError(f'"{written(node)}" has no variable to cross with others.')
        return terms


def _joined(operator: str, left: _Terms, right: _Terms) -> _Terms:
    if operator == ":":
        return _crossed(left, right)
    if operator == "*":
        return _distinct([*left, *right, *_crossed(left, right)])
    if operator == "%in%":
        return _crossed(left, [frozenset().union(*right)])
    return _distinct([*left, *_crossed([frozenset().union(*left)], right)])


def _crossed(left: _Terms, right: _Terms) -> _Terms:
    return _distinct(one | other for one in left for other in right)


def _distinct(terms: Iterable[frozenset[Node]]) -> _Terms:
    found: dict[frozenset[Node], None] = {}
    for term in terms:
        found[term] = None
        if len(found) > _MOST_TERMS:
            raise DataError(f"The formula expands to too many terms: over {_MOST_TERMS:,}.")
    return list(found)
