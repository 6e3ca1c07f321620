"""R's model formulas. formulaic expands the term algebra; it sees placeholders only."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from pybridge.data.expression import Expression, Token, tokenise, written
from pybridge.data.table import Table
from pybridge.errors import DataError

Term = tuple[Expression, ...]
_OPERATORS = {*"+-*/:^()", "**", "%in%"}
_MAX_EXPANSION = 100_000


@dataclass(frozen=True)
class Formula:
    response: tuple[Expression, ...]
    """None, one, or the two arguments of `pair`."""
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    pair: str | None = None
    """"Surv" or "cbind"."""

    @property
    def variables(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def outcomes(self) -> list[str]:
        return _columns(self.response)

    @property
    def predictors(self) -> list[str]:
        return _columns([*self.variables, *self.offsets])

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
        every = (*self.response, *self.variables, *self.offsets)
        return _columns(e for e in every if re.search(r"\b(log\w*|sqrt)\(", e.label))

    @property
    def outcome_label(self) -> str:
        labels = ", ".join(part.label for part in self.response)
        return f"{self.pair}({labels})" if self.pair else labels

    def with_terms(self, terms: Iterable[Term]) -> Formula:
        return replace(self, terms=tuple(terms))

    def __str__(self) -> str:
        parts = [*map(term_label, self.terms), *(f"offset({o.label})" for o in self.offsets)]
        right = " + ".join(parts or ["1"]) + ("" if self.intercept else " - 1")
        return f"{self.outcome_label} ~ {right}".strip()


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term)


def parse_formula(
    text: str,
    table: Table,
    *,
    one_sided: bool = False,
    definitions: Mapping[str, str] | None = None,
) -> Formula:
    """A predictor among `definitions` is replaced by I() of its expression."""
    tokens = tokenise(text, table.names)
    tildes = [i for i, token in enumerate(tokens) if token == ("symbol", "~")]
    if one_sided and not tildes:
        tokens, tildes = [Token("symbol", "~"), *tokens], [0]
    if len(tildes) != 1 or (tildes[0] == 0) != one_sided or tildes[0] == len(tokens) - 1:
        example = "~ x + z" if one_sided else "y ~ x + z"
        raise DataError(f'"{text}" is not a formula of the form "{example}".')
    # Audit every column at once, so that one message lists all the faults.
    table.columns(t.text for t in tokens if t.kind == "name" and t.text in table.names)
    left = parse_response(tokens[: tildes[0]], table)
    atoms: dict[str, list[Token]] = {}
    algebra = []
    for atom in _atoms(_substituted(tokens[tildes[0] + 1 :], definitions or {}, table)):
        if atom == [("name", ".")] and "." not in table.names:
            others = list(table.choose(None, left.outcomes)[0])
            slots = [_slot([Token("name", name)], atoms) for name in others]
            algebra.append(f"({' + '.join(slots or ['1'])})")
        elif atom[0].kind in ("name", "call"):
            algebra.append(_slot(atom, atoms))
        elif atom[0].kind == "number" or atom[0].text in _OPERATORS:
            algebra.append(atom[0].text)
        else:
            hint = " Random effects go in model=." if atom[0].text == "|" else ""
            raise DataError(
                f"'{atom[0].text}' has no meaning between the terms of \"{text}\".{hint}"
            )
    expanded = _expand(algebra, len(atoms), text)
    bodies = list(atoms.values())
    is_offset = [body[0] == ("call", "offset") for body in bodies]
    variables = {
        i: Expression(bodies[i][2:-1] if is_offset[i] else bodies[i], table)
        for i in sorted({i for term in expanded for i in term})
    }
    if any(is_offset[i] for term in expanded if len(term) > 1 for i in term):
        raise DataError("An offset cannot be part of an interaction.")
    terms = [
        tuple(variables[i] for i in term) for term in expanded if term and not is_offset[term[0]]
    ]
    if repeated := [t for t in terms if len(t) == 1 and t[0].label == left.outcome_label]:
        raise DataError(f"'{repeated[0][0].label}' is on both sides of \"{text}\".")
    offsets = tuple(variable for i, variable in variables.items() if is_offset[i])
    return replace(left, terms=tuple(terms), intercept=() in expanded, offsets=offsets)


def parse_response(tokens: list[Token], table: Table) -> Formula:
    """The left side alone, as a formula with no terms."""
    if not tokens:
        return Formula((), ())
    if tokens[0] not in (("call", "Surv"), ("call", "cbind")):
        return Formula((Expression(tokens, table),), ())
    arguments: list[list[Token]] = [[]]
    for atom in _atoms(tokens[2:-1]):
        if atom == [("symbol", ",")]:
            arguments.append([])
        else:
            arguments[-1] += atom
    if len(arguments) != 2:
        usage = "Surv(time, event)" if tokens[0].text == "Surv" else "cbind(successes, failures)"
        raise DataError(f'Write {usage}, not "{written(tokens)}".')
    return Formula(tuple(Expression(a, table) for a in arguments), (), pair=tokens[0].text)


def _substituted(tokens: list[Token], definitions: Mapping[str, str], table: Table) -> list[Token]:
    found = []
    for token in tokens:
        if token.kind == "name" and token.text in definitions:
            others = {name: text for name, text in definitions.items() if name != token.text}
            found += _substituted(
                tokenise(f"I({definitions[token.text]})", table.names), others, table
            )
        else:
            found.append(token)
    return found


def _atoms(tokens: list[Token]) -> Iterator[list[Token]]:
    """Single tokens, and whole calls."""
    call: list[Token] = []
    depth = 0
    for token in tokens:
        if not call and token.kind != "call":
            yield [token]
            continue
        call.append(token)
        depth += (token == ("symbol", "(")) - (token == ("symbol", ")"))
        if depth == 0 and len(call) > 1:
            yield call
            call = []
    if call:
        raise DataError(f'"{written(call)}" lacks a closing parenthesis.')


def _slot(atom: list[Token], atoms: dict[str, list[Token]]) -> str:
    atoms.setdefault(repr(atom), atom)
    return f"v{list(atoms).index(repr(atom))}"


def _expand(algebra: list[str], atoms: int, text: str) -> list[tuple[int, ...]]:
    """Terms as sorted tuples of atoms, in R's order: by degree, then as written."""
    powers = [b for a, b in itertools.pairwise(algebra) if a in ("^", "**")]
    crossed = max(run.count("*") for run in " ".join(algebra).split("+"))
    try:
        if crossed > 12 or any(atoms ** min(float(power), 50) > _MAX_EXPANSION for power in powers):
            raise DataError(f'"{text}" expands to too many terms.')
        slots = _factors(" ".join(algebra))
    except (ValueError, RecursionError) as error:
        raise DataError(
            f'Cannot make sense of "{text}". Arithmetic goes inside I(), as in I(x^2).'
        ) from error
    return sorted(
        dict.fromkeys(tuple(sorted(int(slot[1:]) for slot in term)) for term in slots), key=len
    )


@lru_cache(maxsize=256)
def _factors(algebra: str) -> list[list[str]]:
    """Names are slots by now, so formulas of one shape share the parse."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        terms = DefaultFormulaParser().get_terms(algebra).root
    except FormulaicError as error:
        raise ValueError(algebra) from error
    slots = [[str(f) for f in term.factors if str(f) != "1"] for term in terms]
    if not all(slot.startswith("v") for term in slots for slot in term):
        raise ValueError(algebra)
    return slots


def _columns(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))
