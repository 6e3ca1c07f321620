"""R's model formulas: a response, terms and offsets, each made of expressions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from pybridge.data.table import Table
from pybridge.errors import DataError
from pybridge.formula.algebra import Expansion
from pybridge.formula.expression import Expression, Lookup, spelt_out
from pybridge.formula.syntax import (
    Call,
    Literal,
    Name,
    Node,
    Token,
    call,
    joined,
    names_in,
    parse,
    tokenise,
    written,
)
from pybridge.numerics.linalg import Array

Term = tuple[Expression, ...]
_TILDE = Token("symbol", "~")
_PAIRS = {"Surv": ("time", "event"), "cbind": ("successes", "failures")}


@dataclass(frozen=True)
class Formula:
    response: tuple[Expression, ...]
    """None, one, or the two arguments of `pair`."""
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    pair: str | None = None
    """"Surv" or "cbind"."""
    typed: Node | None = None
    """The right side as the user wrote it, for as long as the terms are those."""

    @property
    def variables(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.response, *self.variables, *self.offsets)

    @property
    def outcomes(self) -> list[str]:
        return columns_of(self.response)

    @property
    def measured(self) -> list[str]:
        """In long data, the column that is known to be measured anew at each visit.

        Of several, as in I(score - baseline), only the data can tell which those are.
        """
        return self.outcomes if len(self.outcomes) == 1 else []

    @property
    def predictors(self) -> list[str]:
        return columns_of([*self.variables, *self.offsets])

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.outcomes + self.predictors))

    @property
    def nonlinear(self) -> tuple[Term, ...]:
        """The terms that are more than a column as it stands."""
        return tuple(term for term in self.terms if len(term) > 1 or not term[0].is_column)

    @property
    def under_logarithms(self) -> list[str]:
        """The columns inside a logarithm or a root, which must not go negative."""
        return [name for expression in self.expressions for name in expression.under_logarithms]

    def takes_as_factor(self, name: str) -> bool:
        return any(variable.is_factor_of(name) for variable in self.variables)

    @property
    def outcome_label(self) -> str:
        labels = ", ".join(part.label for part in self.response)
        return f"{self.pair}({labels})" if self.pair else labels

    def with_terms(self, terms: Iterable[Term]) -> Formula:
        return replace(self, terms=tuple(terms), typed=None)

    def with_offset(self, offset: Expression) -> Formula:
        typed = self.typed and call("+", self.typed, call("offset", offset.tree))
        return replace(self, offsets=(*self.offsets, offset), typed=typed)

    def offset(self, lookup: Lookup) -> Array | None:
        """The sum of the offsets, if there are any."""
        values = [offset.values(lookup) for offset in self.offsets]
        return sum(values[1:], values[0]) if values else None

    def __str__(self) -> str:
        parts = [*map(term_label, self.terms), *(f"offset({o.label})" for o in self.offsets)]
        right = " + ".join(parts or ["1"]) + ("" if self.intercept else " - 1")
        return f"{self.outcome_label} ~ {right}".strip()


def labels_of(term: Term) -> tuple[str, ...]:
    return tuple(variable.label for variable in term)


def term_label(term: Term) -> str:
    return ":".join(labels_of(term))


def parse_formula(
    text: str,
    table: Table,
    *,
    one_sided: bool = False,
    definitions: Mapping[str, str] | None = None,
) -> Formula:
    """A predictor among `definitions` is replaced by I() of its expression."""
    tokens = tokenise(text, table.names)
    if one_sided and _TILDE not in tokens:
        tokens = [_TILDE, *tokens]
    if tokens.count(_TILDE) != 1 or (tokens[0] == _TILDE) != one_sided or tokens[-1] == _TILDE:
        example = "~ x + z" if one_sided else "y ~ x + z"
        raise DataError(f'"{text}" is not a formula of the form "{example}".')
    # Audit every column at once, so that one message lists all the faults.
    table.columns(t.text for t in tokens if t.kind == "name" and t.text in table.names)
    tilde = tokens.index(_TILDE)
    left = parse_response(tokens[:tilde], table)
    right = parse(tokens[tilde + 1 :])
    if Token("name", ".") in tokens and "." not in table.names:
        others: list[Node] = [Name(name) for name in table.choose(None, left.outcomes)[0]]
        right = _substituted(right, ".", call("(", joined("+", others or [Literal(1.0, "1")])))
    for _ in definitions or {}:  # One definition may use another.
        for name, definition in (definitions or {}).items():
            right = _substituted(right, name, call("I", parse(tokenise(definition, table.names))))
    expansion = Expansion(right)
    table.columns(names_in(right))  # even one that is only taken away, which may be misspelt
    offsets = [node for node in expansion.variables if _is_offset(node)]
    if any(len(term) > 1 and node in term for term in expansion.terms for node in offsets):
        raise DataError("An offset cannot be part of an interaction.")
    wanted = [term for term in expansion.terms if term[0] not in offsets]
    used = dict.fromkeys(node for term in wanted for node in term)
    variables = {node: Expression(node, table) for node in used}
    terms = tuple(tuple(variables[node] for node in term) for term in wanted)
    if repeated := [t for t in terms if len(t) == 1 and t[0].label == left.outcome_label]:
        raise DataError(f"'{repeated[0][0].label}' is on both sides of \"{text}\".")
    return replace(
        left,
        terms=terms,
        intercept=expansion.intercept,
        offsets=tuple(_offset(node, table) for node in offsets),
        typed=spelt_out(right),
    )


def parse_response(tokens: list[Token], table: Table) -> Formula:
    """The left side alone, as a formula with no terms."""
    if not tokens:
        return Formula((), ())
    tree = parse(tokens)
    if not isinstance(tree, Call) or tree.function not in _PAIRS:
        return Formula((Expression(tree, table),), ())
    roles = _PAIRS[tree.function]
    named = dict(tree.keywords) if tree.function == "Surv" else {}
    unnamed = [*tree.arguments] if named else [*tree.parts]
    if len(tree.parts) != 2 or not set(named) <= set(roles):
        raise DataError(f'Write {tree.function}({", ".join(roles)}), not "{written(tree)}".')
    first, second = (Expression(named.get(role) or unnamed.pop(0), table) for role in roles)
    if tree.function == "Surv":
        first.require_numbers("a survival time")
    else:
        first.require_numbers("a count")
        second.require_numbers("a count")
    return Formula((first, second), (), pair=tree.function)


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "offset" and len(node.parts) == 1


def _offset(node: Node, table: Table) -> Expression:
    assert isinstance(node, Call)
    return Expression(node.parts[0], table).require_numbers("an offset")


def _substituted(node: Node, name: str, meaning: Node) -> Node:
    if isinstance(node, Call):
        return node.with_parts(lambda part: _substituted(part, name, meaning))
    return meaning if node == Name(name) else node


def columns_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))
